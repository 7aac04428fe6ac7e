"""The search for a faster schedule, and the comparison of its winner with the baselines."""
