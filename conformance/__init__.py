"""A property-based conformance suite for tensor data-movement kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tensor_conformance import layouts, ops
    from tensor_conformance._backend import Backend, Unavailable, Unsupported, Violation
    from tensor_conformance._case import Case, TensorSpec
    from tensor_conformance._compiled import CompiledBackend
    from tensor_conformance._native.backend import NativeBackend
    from tensor_conformance._native.code import NativeCode, Operand
    from tensor_conformance._supports import Supports
    from tensor_conformance._tensor import Tensor

__all__ = [
    "Backend",
    "Case",
    "CompiledBackend",
    "NativeBackend",
    "NativeCode",
    "Operand",
    "Supports",
    "Tensor",
    "TensorSpec",
    "Unavailable",
    "Unsupported",
    "Violation",
    "layouts",
    "ops",
]

# Every pytest run imports this package for its plugin, and must not pay for numpy. So names load on first use.
_MODULES = {
    "Backend": "_backend",
    "Case": "_case",
    "CompiledBackend": "_compiled",
    "NativeBackend": "_native.backend",
    "NativeCode": "_native.code",
    "Operand": "_native.code",
    "Supports": "_supports",
    "Tensor": "_tensor",
    "TensorSpec": "_case",
    "Unavailable": "_backend",
    "Unsupported": "_backend",
    "Violation": "_backend",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        if name in __all__:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
