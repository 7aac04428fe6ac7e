"""PyTorch runs as Chakra execution traces (ETs), and what can be done with these."""
