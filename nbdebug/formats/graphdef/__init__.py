"""TensorFlow's GraphDef files, read and written without TensorFlow."""
