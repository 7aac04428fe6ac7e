"""`hotloop.jit`: compiles a plain NumPy function when it is called."""
