"""The record of a run, as plain data, and the queries on it."""
