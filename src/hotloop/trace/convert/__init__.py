"""From linked PyTorch traces, or a Text workload, to ETs."""
