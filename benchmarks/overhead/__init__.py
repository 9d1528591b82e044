"""What recording costs in time and memory."""
