"""Opens an ONNX file, and of its tensors only those that may be shapes, arguments or indices."""

import mmap
from math import prod
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, numpy_helper

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.errors import BadInput

_LARGEST_FILE = (1 << 31) - 1  # bytes, which is protobuf's limit
# Elements. Indices may list every place of a box, and a float matters only as a pad value or a scale.
_MOST_INDICES, _MOST_OTHERS = 1 << 18, 64
_WIDEST = 16  # bytes of an element


def opened(path: Path) -> Any:
    if path.stat().st_size > _LARGEST_FILE:
        raise BadInput(f"{path} has over 2 GiB, which no ONNX file can; save the model with external data")
    model = onnx.ModelProto()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        try:
            with memoryview(content) as view:
                model.ParseFromString(view)
        except DecodeError:
            model.Clear()
    if not model.HasField("graph") or not model.opset_import:
        raise BadInput(f"{path} is neither an ONNX model nor a saved torch.export program, or it is damaged")
    return model


def is_worth_knowing(element: int, shape: tuple[int, ...]) -> bool:
    """Whether such a tensor's values are read or worked out. Weights are not."""
    may_index = element in (TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL)
    return prod(shape) <= (_MOST_INDICES if may_index else _MOST_OTHERS)


def value_of(tensor: Any, model: Path) -> Array | None:
    """None for weights. Raises `BadInput` where external data is amiss, whether it is needed or not."""
    is_wanted = is_worth_knowing(tensor.data_type, tuple(tensor.dims))
    if tensor.data_location == TensorProto.EXTERNAL:
        file, offset, length = _place_of(tensor, model)
        if is_wanted:
            with file.open("rb") as stream:
                stream.seek(offset)
                content = stream.read(min(length, _WIDEST * prod(tensor.dims)))
            tensor = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=content)
    return numpy_helper.to_array(tensor) if is_wanted else None


def _place_of(tensor: Any, model: Path) -> tuple[Path, int, int]:
    """The file, offset and length of its external data."""
    fields = {entry.key: entry.value for entry in tensor.external_data}
    location = fields.get("location", "")
    file = model.parent / location
    # In a download cache, the model and its data are both links into one other folder.
    if not any(file.resolve().is_relative_to(folder) for folder in (model.parent.resolve(), model.resolve().parent)):
        raise BadInput(f"{model}: its external data {location!r} is outside the model's folder")
    if not file.is_file():
        raise BadInput(f"{model}: its external data {location!r} is not there; put it beside the model")
    size, offset = file.stat().st_size, int(fields.get("offset", 0))
    length = int(fields.get("length", size - offset))
    if not 0 <= offset <= offset + length <= size:
        raise BadInput(f"{model}: its external data {location!r} is cut short, at {size:,} bytes")
    return file, offset, length
