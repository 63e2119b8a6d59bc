"""Writing a model as an ONNX graph, on a matrix or on the raw columns."""
