"""PyTorch models: the bundled ones, and loading a user's."""
