"""The record of a run, and the recorder that makes it."""
