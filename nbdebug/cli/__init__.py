"""The command line: record a script, a module or a notebook, or open a saved Run."""
