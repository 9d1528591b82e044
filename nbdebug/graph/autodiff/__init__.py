"""Gradients, as more nodes of the same graph."""
