"""The data of constant inputs.

A program is compiled with it, so it is the same in every pass, step and release, and at every size of the other inputs.
That one filling does the work of all passes: its elements tell their positions, but for some that are special values.
Where there are too few values for that, they come in no order.
"""

from math import prod

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._check.data import Data
from tensor_conformance._model.case import Case
from tensor_conformance.ops._values import noise
from tensor_conformance.ops.convert import converted

_PLAIN = 5  # the first elements, so that a small case is easy to read. From there on every third one is special
_PERIOD = 3
_SPARE = 16  # elements, among which the first is chosen
_APART = 1009  # slots from one input's first number to the next one's, so that two small constants differ


def constants_of(case: Case) -> dict[int, Array]:
    """The data of each constant input, by its position in `case.inputs`. Every call of the case has it there too."""
    return {position: _data_of(case, position) for position, spec in enumerate(case.inputs) if spec.constant}


def _data_of(case: Case, position: int) -> Array:
    role, spec = case._roles[position], case.inputs[position]
    element = case._type_of(spec)
    if role.is_listed:
        return converted(case._operands.values(position), element).reshape(spec.shape)
    start, count = _APART * (1 + (position if spec.same_as is None else spec.same_as)), prod(spec.shape)
    data = Data(case, 0, count, key=0)
    bits = data.of(role, element, range(start, start + count + _SPARE), 0)
    # A scalar is the same in every case, so it must not be one that a compiler may as well leave out.
    first = int(np.argmax([value not in (0, 1) for value in bits[:_SPARE].view(element.dtype).tolist()]))
    bits = bits[first : first + count]
    if len(np.unique(bits)) < count:  # too few values, which come round at a power of two, as lanes and blocks do
        bits = bits[np.argsort(noise((count,), start), kind="stable")]
    if source := data.sources.get(role.name):
        data.fill_with_specials(bits[_PLAIN::_PERIOD], source, 0, data.position_passes, 0)
    return bits.view(element.dtype).reshape(spec.shape)
