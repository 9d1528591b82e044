"""What PyTorch does out of the taps' sight: its modules, its backward pass and its optimizers."""
