"""Kernels for thin layers: a workgroup holds a slice of the filter, and pixels stream past."""
