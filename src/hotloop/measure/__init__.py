"""Builds generated code, runs it in worker processes, compares its outputs and times it."""
