"""PyTorch operators on strided tensors, as MLIR loops over their memory."""
