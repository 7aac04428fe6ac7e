"""The cost model: features of a loop tree, the recursive network, its training and its metrics."""
