"""Where a trace's time goes, in tables and in pictures."""
