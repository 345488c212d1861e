"""A decoder as one ONNX graph, from raw microvolts to logits."""

from .writing import ExportedGraph, export_onnx, is_exported_graph

__all__ = ["ExportedGraph", "export_onnx", "is_exported_graph"]
