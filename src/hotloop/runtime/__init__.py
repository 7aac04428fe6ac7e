"""Calling a tuned program as the original was called."""
