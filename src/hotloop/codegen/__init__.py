"""From the loop tree to code, and from code to a shared library."""
