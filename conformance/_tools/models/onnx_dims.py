"""The sizes that the user gives to the symbolic dims of an ONNX model."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.expressions import Expression
from tensor_conformance._tools.models.nodes import require_known_dims


class Dims:
    """A dim goes by its own name, or by its place in a tensor, as in `input_ids.1`."""

    def __init__(self, path: Path, given: Mapping[str, int], inputs: Sequence[Any], declared: Sequence[Any]) -> None:
        """Each dim of the `inputs` needs a size. Those of other tensors that the model has `declared` may have one."""
        self._path, self._given, self._sizes = path, given, dict(given)
        places = {place: name for info in inputs for place, name in symbolic_dims(info).items()}
        others = [name for info in declared for name in symbolic_dims(info).values()]
        self._known = dict.fromkeys([*places.values(), *places, *others])
        for place, name in places.items():
            if place in given and self._sizes.setdefault(name, given[place]) != given[place]:
                raise BadInput(f"{path}: {place} is the dim {name}, which is given two sizes")
        if missing := [name for name in dict.fromkeys(places.values()) if self._extent(name) is None]:
            self.require_all_known()  # a slip in a name is the likelier cause
            raise BadInput(f"{path} has symbolic dims; give each a size: {as_options(missing)}")

    def sized(self, info: Any) -> Any:
        """The tensor's type, with the sizes that are known for its symbolic dims."""
        sized, names = onnx.TypeProto(), symbolic_dims(info)
        sized.CopyFrom(info.type)
        self._known |= dict.fromkeys(names)
        for axis, dim in enumerate(sized.tensor_type.shape.dim):
            if (place := f"{info.name}.{axis}") in names:
                dim.Clear()
                if (extent := self._sizes.get(place, self._extent(names[place]))) is not None:
                    dim.dim_value = extent
        return sized

    def require_all_known(self) -> None:
        """A dim that the data decides shows only as the graph is walked."""
        require_known_dims(self._path, self._given, self._known)

    def _extent(self, name: str) -> int | None:
        """Exporters also write names such as `past + 1`."""
        with suppress(ValueError):
            return self._sizes[name] if name in self._sizes else int(Expression(name).value(self._sizes))
        return None


def symbolic_dims(info: Any) -> dict[str, str]:
    """The name of each by its place, which also serves where it has none."""
    return {
        f"{info.name}.{axis}": dim.dim_param.strip("?") or f"{info.name}.{axis}"
        for axis, dim in enumerate(info.type.tensor_type.shape.dim)
        if not dim.HasField("dim_value") or dim.dim_value < 0
    }


def as_options(dims: Iterable[str]) -> str:
    return " ".join(f"--dim {shlex.quote(f'{name}=N')}" for name in dims)
