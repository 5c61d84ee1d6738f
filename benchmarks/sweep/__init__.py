"""Matrix products and convolutions of many shapes, beside ONNX Runtime."""
