"""Loading and calling kernels. It needs NumPy and a C compiler, and nothing else."""

MARK = "hotloop wrote this file."
"""Tells a `kernel.c` that may be replaced from one of the user's own."""
