"""Random MLIR programs that look like numerical kernels: the training data of the cost model."""
