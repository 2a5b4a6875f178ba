"""The base of backends whose runtime reads ONNX. Importing this does not import onnx."""

import re
from collections.abc import Callable
from typing import Any

from tensor_conformance import Case, Refused, Unsupported, Violation
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._host.models.backend import Function, ModelBackend
from tensor_conformance._host.models.draft import Draft
from tensor_conformance.backends._versions import imported

__all__ = ["REFUSABLE", "OnnxBackend"]

# The ops that a model can state with invalid arguments: each is one node that takes the op's own.
REFUSABLE = (
    *("permute", "select", "index_select", "split", "concat", "reshape", "squeeze", "unsqueeze", "expand", "repeat"),
    *("take", "gather", "scatter", "gather_elements", "scatter_elements", "depth_to_space", "where"),
)


class OnnxBackend(ModelBackend):
    """Write `load` in place of `run`. A method `lower_NAME(graph, op, inputs)` writes the op NAME in your own way."""

    opset: int = 21
    """The first with 4-bit integers. A model has a later one only where one of its dtypes or nodes needs that."""

    def load(self, model: bytes) -> Callable[..., Any]:
        """A function from a list of numpy arrays, one for each input of the model, to a list of its outputs."""
        return super().load(model)

    def model_file(self, case: Case) -> tuple[str, bytes]:
        return ".onnx", self._model_of(self._drafted([case]))

    def setup(self) -> None:
        imported("onnx", extra="onnx")

    def _draft(self) -> Draft:
        from tensor_conformance.backends.onnx._lowering import Lowering

        return Lowering(self, self.opset)

    def _loaded(self, draft: Draft, model: Any) -> Function:
        try:
            return super()._loaded(draft, model)
        except (BadInput, Refused, Unsupported, Violation):
            raise
        except Exception:
            _require_allowed_dtypes(model)
            raise

    def _model_of(self, draft: Any) -> bytes:
        return bytes(draft.model().SerializeToString())

    def _source_of(self, draft: Any) -> tuple[str, str, list[str]]:
        from tensor_conformance.backends.onnx._source import IMPORTS, model_source

        return IMPORTS, model_source(draft.model()), []


def _require_allowed_dtypes(model: bytes) -> None:
    """Few nodes are specified for the narrow dtypes. Some runtimes take them all the same, but none has to."""
    import onnx

    try:
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError as error:
        if found := re.search(r"op_type:(\w+).* has unsupported type: tensor\((\w+)\)", str(error)):
            raise Unsupported(f"ONNX has no {found[1]} of {found[2]}") from None
