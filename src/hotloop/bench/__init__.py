"""Comparing backends on a model, with a record for every row."""
