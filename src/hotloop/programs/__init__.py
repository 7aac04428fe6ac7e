"""Loading programs, their inputs and suites of them; the workload profile."""
