"""From MLIR to an SDFG, by way of the loop tree."""
