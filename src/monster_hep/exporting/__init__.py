"""The stand-alone ONNX graph, for frameworks without Python."""
