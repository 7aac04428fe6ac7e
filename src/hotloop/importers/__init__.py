"""The ways into the loop tree."""
