"""Backends for runtimes that load a model, such as an ONNX file: what they share, whatever the format."""
