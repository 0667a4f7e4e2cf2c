"""NVIDIA's GPUs from Ampere on: cp.async, ldmatrix and mma.sync."""
