"""Kernels over torch tensors, yours and PyTorch's own, and runtimes for its programs. This does not import torch."""

from tensor_conformance.backends.torch._backend import TorchBackend
from tensor_conformance.backends.torch._export import ExportBackend, as_array, as_tensor
from tensor_conformance.backends.torch._pytorch import PyTorchBackend

__all__ = ["ExportBackend", "PyTorchBackend", "TorchBackend", "as_array", "as_tensor"]
