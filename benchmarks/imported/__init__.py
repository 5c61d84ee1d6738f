"""Published models through the ONNX importer: `python -m benchmarks.imported`."""
