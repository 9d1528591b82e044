"""The IPython magics: each parses a line, calls the Python API and displays."""
