"""From traces and `torch.compile` graphs to tuned kernels inside a PyTorch model."""
