"""The debugger and profiler for array code in Jupyter."""
