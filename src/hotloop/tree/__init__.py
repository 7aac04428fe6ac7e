"""The loop tree: what an SDFG is lifted to, transformed as, and emitted from."""
