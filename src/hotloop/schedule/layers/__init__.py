"""Writes the loops of a network's layer, with its operands in packed panels and its results in registers."""
