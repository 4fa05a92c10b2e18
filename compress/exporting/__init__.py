"""From a Model to verified ONNX and NCNN files."""
