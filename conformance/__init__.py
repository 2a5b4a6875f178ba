"""A property-based conformance suite for tensor data-movement kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tensor_conformance import layouts, ops
    from tensor_conformance._check.constants import constants_of
    from tensor_conformance._formats.public import load_cases, save_cases
    from tensor_conformance._host.compiled import CompiledBackend
    from tensor_conformance._host.native.backend import NativeBackend
    from tensor_conformance._host.native.code import NativeCode, Operand
    from tensor_conformance._model.backend import Backend, Refused, Unavailable, Unsupported, Violation
    from tensor_conformance._model.case import Case, TensorSpec
    from tensor_conformance._model.programs import at_plain_sizes
    from tensor_conformance._model.supports import Supports
    from tensor_conformance._model.tensor import Tensor
    from tensor_conformance.ops._roles import In, Index, InOut, Mask, Offsets, Out
    from tensor_conformance.ops._signatures.op import signature
    from tensor_conformance.ops._signatures.variables import Choice, Size

__all__ = [
    "Backend",
    "Case",
    "Choice",
    "CompiledBackend",
    "In",
    "InOut",
    "Index",
    "Mask",
    "NativeBackend",
    "NativeCode",
    "Offsets",
    "Operand",
    "Out",
    "Refused",
    "Size",
    "Supports",
    "Tensor",
    "TensorSpec",
    "Unavailable",
    "Unsupported",
    "Violation",
    "at_plain_sizes",
    "constants_of",
    "layouts",
    "load_cases",
    "ops",
    "save_cases",
    "signature",
]

# Every pytest run imports this package for its plugin, and must not pay for numpy. So names load on first use.
_MODULES = {
    "Backend": "_model.backend",
    "Case": "_model.case",
    "CompiledBackend": "_host.compiled",
    "NativeBackend": "_host.native.backend",
    "NativeCode": "_host.native.code",
    "Operand": "_host.native.code",
    "Refused": "_model.backend",
    "Supports": "_model.supports",
    "Tensor": "_model.tensor",
    "TensorSpec": "_model.case",
    "Unavailable": "_model.backend",
    "Unsupported": "_model.backend",
    "Violation": "_model.backend",
    **dict.fromkeys(("In", "Index", "InOut", "Mask", "Offsets", "Out"), "ops._roles"),
    **dict.fromkeys(("Choice", "Size"), "ops._signatures.variables"),
    **dict.fromkeys(("load_cases", "save_cases"), "_formats.public"),
    "at_plain_sizes": "_model.programs",
    "constants_of": "_check.constants",
    "signature": "ops._signatures.op",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        if name in __all__:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
