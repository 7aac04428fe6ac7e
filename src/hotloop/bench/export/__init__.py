"""Any model that reaches MLIR, as a Chakra ET."""
