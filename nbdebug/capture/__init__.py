"""Plain NumPy code to a Run."""
