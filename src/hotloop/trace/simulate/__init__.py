"""What a trace would take: our own estimate, and ASTRA-sim."""
