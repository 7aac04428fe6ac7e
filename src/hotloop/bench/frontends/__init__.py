"""From a framework's model to MLIR text."""
