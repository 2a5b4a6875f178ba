"""Kernels over torch tensors: yours, and PyTorch's own. Importing this does not import torch."""

from tensor_conformance.backends.torch._backend import TorchBackend
from tensor_conformance.backends.torch._pytorch import PyTorchBackend

__all__ = ["PyTorchBackend", "TorchBackend"]
