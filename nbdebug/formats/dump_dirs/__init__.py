"""The dump directories of TensorFlow's debugger, which `file://` debug URLs name."""
