"""hotloop makes array programs faster on your own CPU, verifies them and shows its evidence."""
