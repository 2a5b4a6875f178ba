"""The base of `OnnxBackend` and `ExportBackend`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, Array
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.fields import exception_types
from tensor_conformance._host.compiled import CompiledBackend, Program
from tensor_conformance._host.models.adapter_source import adapter_source
from tensor_conformance._host.models.draft import FED, FULL, SHORT, SPELLING, Draft, Input, Place
from tensor_conformance._host.native.backend import NativeBackend, has_view, present
from tensor_conformance._host.native.code import NativeCode, Operand, returns_a_list
from tensor_conformance._host.native.literals import dtype_literal, literal
from tensor_conformance._model.addressing import strides_of
from tensor_conformance._model.backend import Hooks, Refused, StrayWrite, Unsupported, Violation
from tensor_conformance._model.call_context import context_of
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance._model.footprint import elements_held
from tensor_conformance._model.tensor import Tensor
from tensor_conformance.layouts import RowMajor
from tensor_conformance.ops import Op
from tensor_conformance.ops.convert import converted

Function = Callable[..., Any]

# Each call of a case runs its whole model, so this bounds a model's cases times its elements.
_MOST_WORK = 1 << 23


class ModelBackend(CompiledBackend, NativeBackend):
    batch = 1
    """The most cases in one model. Raise it where much of the time of `load` does not depend on the model."""

    writes_outputs: ClassVar[bool] = False
    """The function of `load` takes a second list of arrays, and fills those. A write outside them is then seen."""

    refusals: Sequence[type[Exception]] = ()
    """The exceptions by which the runtime refuses an invalid call. For a valid one they are errors."""

    _symbolic_batch: ClassVar[int] = 10  # each may take much memory, at its largest sizes

    def load(self, model: Any) -> Function:
        raise BadInput(f"backend {self.name} has no load method")

    def compile(self, cases: Sequence[Case]) -> list[Program]:
        if len(cases) == 1:
            return self._programs(cases)
        programs: dict[Case, Program] = {}
        invalid, valid = [case for case in cases if case.broken], [case for case in cases if not case.broken]
        symbolic, static = [case for case in valid if case._sizes], [case for case in valid if not case._sizes]
        for group in [*_groups(invalid, 1), *_groups(symbolic, self._symbolic_batch), *_groups(static, len(cases))]:
            programs.update(zip(group, self._shared_programs(group), strict=True))
        return [programs[case] for case in cases]

    def run(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        inputs, outputs = present(inputs), present(outputs)
        case = context_of(self).case._sent
        if op == case.op and [tensor.shape for tensor in inputs] == case._shapes:
            super().run(op, inputs, outputs)
        else:  # a subclass hands on another call
            self._programs([_case_of(op, inputs, outputs)])[0](inputs, outputs)

    def native_code(self, op: Op, inputs: Sequence[Operand], outputs: Sequence[Operand]) -> NativeCode:
        """For scripts: the source of the subclass's `load`, that of the model, and one call."""
        case, operands = context_of(self).case._sent, present([*inputs, *outputs])
        draft, count = self._drafted([case]), len(case.inputs)

        def source(x: Operand, *, is_copied: bool = False) -> str:
            copy = ".copy()" * is_copied
            if self.writes_outputs and BY_DTYPE[x.dtype].is_packed:
                return f"np.ndarray({x.shape}, {dtype_literal(x.dtype)}, {x.name}_storage{copy}, 0, {_still(x)})"
            return x.name + copy

        fed = ", ".join(
            source(operands[feed.position], is_copied=feed.position >= count)
            if isinstance(feed, Place)
            else literal(feed)
            for _, _, feed in draft.inputs
        )
        if self.writes_outputs:
            held = (x.feed.position for x in draft.inputs if isinstance(x.feed, Place) and x.feed.position >= count)
            wiped = "".join(f"{operands[at].name}[...] = 0\n" for at in held if has_view(operands[at]))
            outs = ", ".join(map(source, operands[count:]))
            call = f"fed = [{fed}]\n{wiped}run(fed, [{outs}])" if wiped else f"run([{fed}], [{outs}])"
        else:
            call = f"result = run([{fed}]){'' if returns_a_list(case) else '[0]'}"
        imports, model, methods = self._source_of(draft)
        setup = f"{adapter_source(self, self._bases(), ['load', *methods])}\n\n{imports}"
        return NativeCode(setup=setup, build=f"{model}\nrun = adapter.load(model)", call=call)

    def model_file(self, case: Case) -> tuple[str, bytes] | None:
        """The suffix and the contents of the file that goes with a bug report."""
        raise NotImplementedError

    def _suite_hooks(self) -> Hooks:
        return super()._suite_hooks()._replace(knobs={SPELLING: (FULL, SHORT, FED)}, unseen=["out"])

    # What a format fills in.

    def _draft(self) -> Draft:
        raise NotImplementedError

    def _model_of(self, draft: Any) -> Any:
        """What `load` takes."""
        raise NotImplementedError

    def _source_of(self, draft: Any) -> tuple[str, str, list[str]]:
        """Imports, the lines that set `model`, and the methods of `adapter` that those call."""
        raise NotImplementedError

    def _loaded(self, draft: Draft, model: Any) -> Function:
        with self._refusing(draft):
            function = self.load(model)
        if not callable(function):
            raise BadInput(f"backend {self.name}: load must return a function, not {function!r:.60}")
        return function

    def _array(self, tensor: Tensor) -> Any:
        """In the suite's own memory wherever numpy can address that, so that guards and fences apply."""
        if has_view(tensor):
            width = tensor.dtype.itemsize
            strides = [stride * width for stride in tensor.strides or ()]
            memory = tensor.storage.view(np.uint8)
            return np.ndarray(tensor.shape, tensor.dtype, memory, tensor.storage_offset * width, strides)
        if not self.writes_outputs:
            return tensor.numpy()
        if tensor.storage_offset or tensor.strides != strides_of(tensor.shape, RowMajor()):
            raise Unsupported(f"an array cannot lie in {tensor.layout}")
        return np.ndarray(tensor.shape, tensor.dtype, tensor.storage, 0, _still(tensor))

    def _held(self, destination: Tensor) -> Tensor:
        """A copy. The runtime must carry the data over itself, so it does not find that in its output."""
        spec = TensorSpec(destination.shape, destination.layout, destination.allocated)
        storage = destination.storage.copy()
        if self.writes_outputs:
            destination.assign(np.zeros(destination.shape, destination.dtype))
        return Tensor(spec, storage, 0, storage.size, destination.dtype)

    def _bases(self) -> list[type]:
        """The classes that a script does without: the format's, and those above it."""
        format_class = next(cls for cls in reversed(type(self).__mro__) if ModelBackend in cls.__bases__)
        return list(format_class.__mro__)

    def _drafted(self, cases: Sequence[Case]) -> Draft:
        draft = self._draft()
        for case in cases:
            draft.add(case)
        return draft

    def _shared_programs(self, cases: Sequence[Case]) -> list[Program]:
        """If their model fails, they are halved. A case that is alone is loaded when it runs, and fails there."""
        if len(cases) == 1:
            alone = cache(partial(self._programs, cases))
            return [lambda inputs, outputs: alone()[0](inputs, outputs)]
        try:
            return self._programs(cases)
        except BadInput:
            raise
        except Exception:
            half = len(cases) // 2
            return self._shared_programs(cases[:half]) + self._shared_programs(cases[half:])

    def _programs(self, cases: Sequence[Case]) -> list[Program]:
        draft = self._drafted(cases)
        function = self._loaded(draft, self._model_of(draft))

        def call(tensors: Sequence[Sequence[Tensor]], own: int | None = None) -> None:
            """Stores the results of case number `own`."""
            array, copies = cache(self._array), _Copies()  # so that an aliased tensor is one array

            def fed(x: Input) -> Any:
                if not isinstance(x.feed, Place):
                    return copies.watch(x, x.feed.copy())
                tensor = tensors[x.feed.case][x.feed.position]
                if x.feed.position >= len(cases[x.feed.case].inputs) and (held := self._held(tensor)) is not tensor:
                    copies.watch(x, held.storage)
                    tensor = held
                return array(tensor) if has_view(tensor) or self.writes_outputs else copies.watch(x, array(tensor))

            arrays = [list(map(fed, draft.inputs))]
            if self.writes_outputs:
                arrays.append([array(tensors[place.case][place.position]) for _, place in draft.outputs])
            try:
                with self._refusing(draft):
                    results = function(*arrays)
                if own is not None and not self.writes_outputs:
                    _store(results, draft, own, tensors[own][len(cases[own].inputs) :])
            finally:
                copies.require_unchanged()

        def program(own: int, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
            call([*idle[:own], [*inputs, *outputs], *idle[own + 1 :]], own)

        idle = [_idle_tensors(case) for case in draft.cases] if len(cases) > 1 else []
        if idle:  # a case that raises would otherwise fail every other
            call(idle)
        return [partial(program, own) for own in range(len(cases))]

    @contextmanager
    def _refusing(self, draft: Draft) -> Iterator[None]:
        try:
            refusals = exception_types("refusals", self.refusals)
        except ValueError as mistake:
            raise BadInput(f"backend {self.name}: {mistake}") from None
        try:
            yield
        except refusals as error:
            if draft.cases[0].broken and not isinstance(error, (Unsupported, Violation)):
                raise Refused(f"{type(error).__name__}: {error}") from None
            raise


class _Copies:
    """The inputs of one call that do not lie in the suite's memory, whose checks would miss a change to them."""

    def __init__(self) -> None:
        self._given: list[tuple[str, Array, bytes]] = []

    def watch(self, x: Input, array: Array) -> Array:
        self._given.append((x.value.name, array, array.tobytes()))
        return array

    def require_unchanged(self) -> None:
        for name, array, before in self._given:
            if array.tobytes() != before:
                raise StrayWrite(f"changed the model's input {name}", "input_modified")


def _groups(cases: Sequence[Case], most: int) -> Iterator[list[Case]]:
    """The cases that share a model. Small ones fail in ways of their own, so they are kept together."""
    group: list[Case] = []
    for case in sorted(cases, key=elements_held):
        is_full = len(group) == most or (len(group) + 1) * sum(map(elements_held, [*group, case])) > _MOST_WORK
        if group and is_full:
            yield group
            group = []
        group.append(case)
    if group:
        yield group


def _store(results: Any, draft: Draft, own: int, outputs: Sequence[Tensor]) -> None:
    if not isinstance(results, (list, tuple)):
        raise BadInput(f"the function that load returns must give a list of arrays, not {type(results).__name__}")
    if len(results) != len(draft.outputs):
        raise Violation("wrong_shape", f"there are {len(results)} results, not {len(draft.outputs)}")
    arrays = [result for result, (_, place) in zip(results, draft.outputs, strict=True) if place.case == own]
    for tensor, array in zip(outputs, arrays, strict=True):
        if not draft.cases[own].broken or np.shape(array) == tensor.shape:  # an invalid call has no right shape
            tensor.assign(array)


def _idle_tensors(case: Case) -> list[Tensor]:
    """What a case is given while another of its model is run."""
    tensors: list[Tensor] = []
    for position, (role, spec) in enumerate(case._operands.each()):
        element = case._type_of(spec)
        memory = np.zeros(spec._slots, np.uint8 if element.is_packed else element.dtype)
        tensor = Tensor(spec, memory, 0, memory.size, element.dtype)
        values = case._operands.values(position) if role.is_listed else np.ones(spec.shape, np.int64)
        tensor.assign(converted(values, element).reshape(spec.shape))
        tensors.append(tensor if spec.same_as is None else tensors[spec.same_as])
    return tensors


def _case_of(op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Case:
    roles, dtype = op._roles(len(inputs), len(outputs)), inputs[0].dtype
    own_dtypes = (
        x.dtype if role.is_listed or x.dtype != dtype else None for role, x in zip(roles, inputs, strict=False)
    )
    return Case(op, dtype, [TensorSpec(x.shape, dtype=own) for x, own in zip(inputs, own_dtypes, strict=True)])


def _still(tensor: Tensor | Operand) -> tuple[int, ...]:
    """The strides of an array that has only the address, shape and dtype of elements that share their bytes."""
    return (0,) * len(tensor.shape)
