"""Findings about results that are wrong, and yet finite."""
