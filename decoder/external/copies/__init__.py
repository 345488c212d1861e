"""Torch copies of scikit-learn pipelines and ONNX graphs. They give gradients, never decisions."""
