"""Stepping through a run and injecting values."""
