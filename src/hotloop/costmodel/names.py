"""The names under which an evaluation reports. A workflow needs them before it may import pandas."""

PREDICTORS = ("model", "shipped", "boosted", "linear", "estimate", "random")
TWICE = "twice"
"""The split, and the predictor, that holds the second measurements."""
