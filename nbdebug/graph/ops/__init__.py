"""The builder: functions that add nodes to a graph, named as in TensorFlow 1."""
