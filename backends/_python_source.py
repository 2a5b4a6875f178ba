"""Pieces of source that the adapters of Python array libraries share."""

import textwrap
from collections.abc import Iterable, Sequence

from tensor_conformance import Operand, ops

WITH_DESTINATION = (ops.CopyOffset, ops.IndexCopy, ops.Scatter)  # these write into an output that holds data


def function(operands: Iterable[Operand], body: Iterable[str], decorator: str = "") -> str:
    """Defines `move`. An aliased tensor is one parameter."""
    parameters = ", ".join(dict.fromkeys(operand.name for operand in operands))
    indented = textwrap.indent("\n".join(body), " " * 4)
    return f"{decorator}\ndef move({parameters}):\n{indented}".lstrip()


def storing(statement: str) -> str:
    """Defines `store(out, result)`. The statement alone would broadcast or convert a wrong result."""
    return f"""

def store(out, result):
    assert result.shape == out.shape, f"the result has shape {{list(result.shape)}}, not {{list(out.shape)}}"
    assert result.dtype == out.dtype, f"the result has dtype {{result.dtype}}, not {{out.dtype}}"
    {statement}"""


def box(corner: Sequence[int], extent: Sequence[int]) -> str:
    return ", ".join(f"{at}:{at + n}" for at, n in zip(corner, extent, strict=True)) or "..."


def cuts(op: ops.Slice) -> str:
    slices = (":".join(map(str, cut)) for cut in zip(op.starts, op.stops, op.steps, strict=True))
    return ", ".join(text.replace("None", "").removesuffix(":1") for text in slices) or "..."


def along(dim: int, index: object) -> str:
    """A subscript that indexes this dim alone."""
    return ", ".join([*[":"] * dim, str(index), "..."] if dim >= 0 else ["...", str(index), *[":"] * (-1 - dim)])
