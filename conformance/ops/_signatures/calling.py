"""Calls an author's function with whichever names it lists, and with its own kind of arrays."""

import inspect
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, Array, element_type
from tensor_conformance._basics.errors import unknown
from tensor_conformance._basics.fields import refuse

ARRAYS = ("numpy", "torch")


class ByName:
    """Raises `ValueError`, which begins with `whose`, for a parameter that is not `known` and has no default."""

    def __init__(self, function: Callable[..., Any], whose: str, known: Collection[str]) -> None:
        if not callable(function):
            refuse(whose, f"{function!r} is not a function")
        self._function = function
        self.names: list[str] = []
        self._positional = 0
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                self.names += [other for other in known if other not in self.names]
            elif name in known and parameter.kind is not parameter.VAR_POSITIONAL:
                self.names.append(name)
                self._positional += parameter.kind is parameter.POSITIONAL_ONLY
            elif parameter.default is parameter.empty:
                refuse(whose, unknown("parameter", name, known))

    def __call__(self, values: Mapping[str, Any]) -> Any:
        by_position, by_name = self.names[: self._positional], self.names[self._positional :]
        return self._function(*(values[name] for name in by_position), **{name: values[name] for name in by_name})


def as_results(returned: Any) -> Sequence[Any]:
    return returned if isinstance(returned, (tuple, list)) else [returned]


def results_by_name(returned: Any, names: Sequence[str], absent: Collection[str]) -> dict[str, Any]:
    """What a function gave for the outputs that it does not list. One that is `absent` is None, or left out."""
    present = [name for name in names if name not in absent]
    if not present:
        return {}
    results = as_results(returned)
    order = names if len(results) == len(names) else present
    found = dict(zip(order, results, strict=False))
    if len(results) != len(order) or any(found[name] is None for name in present):
        gave = "nothing" if returned is None else f"{sum(result is not None for result in results)} results"
        raise TypeError(f"it returned {gave}, and must return {', '.join(present)}, or else list each as a parameter")
    return {name: found[name] for name in present}


def as_torch(array: Any) -> Any:
    """Of an array, in the same memory if that can be. Of a packed dtype, the bits of each element in a uint8."""
    import torch

    if isinstance(array, torch.Tensor):
        return array
    array = np.asarray(array)
    array = array if min(array.strides, default=0) >= 0 else array.copy()
    if array.dtype in BY_DTYPE and BY_DTYPE[array.dtype].is_packed:
        return torch.from_numpy(array.view(np.uint8))
    if array.dtype not in BY_DTYPE or BY_DTYPE[array.dtype].is_in_numpy:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def as_numpy(result: Any) -> Array:
    """Of an array, a number, or a torch tensor on any device."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(result, torch.Tensor):
        return np.asarray(result)
    tensor, element = result.detach().cpu(), element_type(str(result.dtype).removeprefix("torch."))
    if element.is_in_numpy:
        return np.asarray(tensor.numpy(force=True))
    return np.asarray(tensor.view(getattr(torch, f"int{element.bits}")).numpy().view(element.dtype))
