"""Export to ONNX. Only this package imports onnx, onnxscript and onnxruntime."""

from .export import export_onnx

__all__ = ["export_onnx"]
