"""The two files that PyTorch's profiler writes, and linking them."""
