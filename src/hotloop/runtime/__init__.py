"""Loading and calling kernels. It needs NumPy and a C compiler, and nothing else."""
