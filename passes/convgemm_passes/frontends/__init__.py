"""Repairs, ahead of IREE's input conversion, the convolutions that it fails on or gets wrong."""
