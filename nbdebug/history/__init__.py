"""The kernel's history: the Runs of its cells under one budget, and the values that they left."""
