"""Graphs and their executor."""
