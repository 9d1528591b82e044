"""Checking a hand-written gradient against differences."""
