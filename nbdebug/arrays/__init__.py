"""The adapters: how to describe, probe and copy the values of each array library."""
