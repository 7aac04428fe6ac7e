"""Kernels as a NumPy user would write them, one file per field."""
