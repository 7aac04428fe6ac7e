"""What only the workflow needs: its config and shards, the comparison with peers, and the report."""
