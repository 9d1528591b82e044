"""What reports to the Recorder: the taps in Python code, and the graph executor."""
