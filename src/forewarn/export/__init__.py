"""Writing models as ONNX graphs and bundles."""
