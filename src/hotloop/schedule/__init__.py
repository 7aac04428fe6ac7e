"""Schedules: replayable lists of actions on the loop tree, and the ways to choose them."""
