"""The ET format: its messages, its files, and a trace in memory."""
