"""New traces that resemble given ones."""
