"""Keeping the values of a run's data out of the files that are made from it."""
