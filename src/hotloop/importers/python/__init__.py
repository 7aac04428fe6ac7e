"""From a Python function and an example call to a loop tree, with the meaning that NumPy 2 gives it."""
