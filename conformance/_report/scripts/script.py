"""A failure as a script that needs only numpy and the runtime."""

import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby
from math import prod

import numpy as np

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._basics.text import one_line
from tensor_conformance._check.call import Call
from tensor_conformance._check.constants import constants_of
from tensor_conformance._check.fences import BEFORE, SIDES, margins_at, pass_in_words, sides_of
from tensor_conformance._check.float_mode import default_float_mode
from tensor_conformance._check.margins import Margins
from tensor_conformance._check.outcome import Fault
from tensor_conformance._check.plan import Plan
from tensor_conformance._host.compiled import by_program
from tensor_conformance._host.native.code import RESULT, NativeCode, absent_from, operands_of, returns_a_list
from tensor_conformance._host.native.literals import literal
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.footprint import is_vast_view, largest_tensor
from tensor_conformance._model.properties import converted_types, keeps_destination
from tensor_conformance._report.scripts import values
from tensor_conformance._report.scripts.expected import MOST_LISTED, expected_lines, has_formula, leeway, recorded
from tensor_conformance._report.scripts.helpers import functions_for, imports_for
from tensor_conformance._report.scripts.tensors import ScriptTensor, Site
from tensor_conformance.ops._exact import whole_numbers
from tensor_conformance.ops._links import takes_whole_numbers
from tensor_conformance.ops.convert import converted

WRONG = "wrong"  # begins the message of each assertion
_MOST_SLOTS = 1 << 24  # of a case whose own data is worked out again
_MOST_PRINTED = 100  # elements, in full and on one line
_SIDES = {pass_in_words(side): side for side in SIDES}
_WITHOUT_RESULT = "crash", "error", "timeout", "out_of_bounds", "input_modified"  # kinds that show with no comparison
_APART = 10  # each tensor and each step counts from another number, so that a stale element shows


class Detail(Enum):
    """How closely a script follows the suite. The less closely, the better it reads."""

    COUNTING = auto()  # one call, on the numbers from 1 on
    FAILING_PASS = auto()  # one call, on the data of the pass that failed
    EVERY_PASS = auto()  # every call, in aligned memory between guards


@dataclass(frozen=True)
class Element:
    output: int
    index: tuple[int, ...]


@dataclass(frozen=True)
class Script:
    steps: Steps
    fault: Fault
    code_of: Callable[[Case], NativeCode]
    environment: Mapping[str, str | None]
    timeout: float
    margins: Margins
    keeps_nan_bits: bool
    only: Element | None  # is compared, where relaxations may excuse the others

    def details(self) -> list[Detail]:
        """The levels of detail at which it can be written, the plainest first."""
        last, is_large = self.steps[-1], any(Plan(case, 0).slots > _MOST_SLOTS for case in self.steps)
        if any(case.broken for case in self.steps):
            if any(case.broken for case in self.steps[:-1]) or self.fault.kind not in (*_WITHOUT_RESULT, "not_refused"):
                raise BadInput("a script cannot compare the result of an invalid call, or go on after one")
            return [Detail.COUNTING]
        if has_formula(last):
            return [Detail.COUNTING] if is_large else list(Detail)
        if not is_large and sum(prod(spec.shape) for spec in last._tensors) <= MOST_LISTED:
            return [Detail.FAILING_PASS, Detail.EVERY_PASS]
        if self.fault.kind in _WITHOUT_RESULT:
            return [Detail.COUNTING]
        raise BadInput(f"a script lists at most {MOST_LISTED:,} elements, and {last.op.name} has no formula for more")

    @default_float_mode()
    def text(self, detail: Detail, title: str) -> str:
        setups = dict.fromkeys(self.code_of(case).setup.strip() for case in self.steps)
        body = _paragraphs(*self._earlier_steps(detail), *self._last_step(detail))
        variables = [
            f"os.environ.pop({name!r}, None)" if value is None else f"os.environ[{name!r}] = {value!r}"
            for name, value in self.environment.items()
        ]
        gap = "\n" if functions_for(body) else ""  # two blank lines round a function
        functions = [f"{gap}{function}" for function in functions_for(body)]
        rest = _paragraphs("\n".join(variables), *setups, *functions, gap + body)
        title = re.sub("coding(?=[:=])", "coding ", one_line(title))  # or Python would take it for the file's encoding
        comment = textwrap.fill(title, 118, initial_indent="# ", subsequent_indent="# ")
        joint = "\n" if rest.startswith(("import ", "from ")) else "\n\n"
        return f"{comment}\n\n{imports_for(rest)}{joint}{rest}\n"

    @property
    def _side(self) -> int | None:
        return next((_SIDES[line] for line in self.fault.details if line in _SIDES), None)

    @property
    def _fence(self) -> Site | None:
        if self._side is None:
            return None
        return Site.AFTER_A_FENCE if self._side == BEFORE else Site.BEFORE_A_FENCE

    @property
    def _watches_memory(self) -> bool:
        is_stray = self.fault.kind in ("out_of_bounds", "input_modified")
        return is_stray and not self._fence and not self.steps[-1]._is_past_32_bits

    @property
    def _watches_earlier_calls(self) -> bool:
        return self._watches_memory and "earlier call" in self.fault.message

    def _is_built(self, step: int) -> bool:
        """Whether the program of the step before serves this one too."""
        return step > 0 and len(by_program(self.steps[step - 1 : step + 1])) == 1

    def _earlier_steps(self, detail: Detail) -> Iterator[str]:
        if self._watches_earlier_calls:
            yield "earlier = []"
        for case, run in groupby(range(len(self.steps) - 1), self.steps.__getitem__):
            step, *repeats = run
            code, passes = self.code_of(case), Plan(case, step).data.passes
            yield _lines(f"# An earlier call: {one_line(str(case))}", "" if self._is_built(step) else code.build)
            if repeats:  # what builds up from call to call
                once = _paragraphs(*self._call(step, 0, detail, is_checked=False))
                sides = [] if self.margins.overread is None else sides_of(Plan(case, step, self.margins))
                fenced = len(sides)  # the last step has such passes too
                calls = (1 + len(repeats)) * (passes + fenced) + fenced
                yield f"for _ in range({calls}):\n{textwrap.indent(once, ' ' * 4)}"
            else:
                for number in range(passes if detail is Detail.EVERY_PASS else 1):
                    yield from self._call(step, number, detail, is_checked=False)
            if not self._is_built(step + len(repeats) + 1):
                yield code.cleanup

    def _last_step(self, detail: Detail) -> Iterator[str]:
        step, case = len(self.steps) - 1, self.steps[-1]
        code, is_built = self.code_of(case), self._is_built(step)
        if self.fault.kind == "timeout":
            yield f"faulthandler.dump_traceback_later({self.timeout:g}, exit=True)  # or it would hang for good"
        yield _lines("# The call that fails." if step else "", "" if is_built else code.build)
        passes = range(Plan(case, step).data.passes) if detail is Detail.EVERY_PASS else [self.fault.call]
        for number in passes:
            yield from self._call(step, number, detail, is_checked=True)
        yield code.cleanup

    def _call(self, step: int, number: int, detail: Detail, *, is_checked: bool) -> Iterator[str]:
        """The paragraphs of one call: the tensors, the runtime's code, and the checks."""
        case = self.steps[step]._sent
        code = self.code_of(case)
        call = None if detail is Detail.COUNTING else Call(Plan(case, step, self.margins), number)
        tensors = self._tensors(case, detail)
        outputs = tensors[len(case.inputs) :]
        distinct = list({tensor.name: tensor for tensor in tensors}.values())
        making = list(self._making(step, tensors, call))
        if self.fault.kind == "not_refused" and is_checked:
            checks = [f"raise AssertionError({f'{WRONG}: {self.fault.message}'!r})"]
        elif not is_checked or (call is None and (case.broken or not has_formula(case)) and not self._watches_memory):
            checks = []
        elif self._watches_memory:
            making += [tensor.remembering() for tensor in distinct]
            written = [tensor.name for tensor in outputs]
            checks = [line for t in distinct for line in t.checking_memory(is_output=t.name in written)]
        else:
            making += self._expecting(case, tensors, call)
            checks = list(self._comparing(case, outputs, call))
        if self._watches_earlier_calls:
            memories = ", ".join(f"{tensor.name}_memory" for tensor in distinct)
            recheck = ["for before, memory in earlier:", '    check_unchanged("an earlier tensor", before, memory, 0)']
            checks += [*recheck, f"earlier += [(memory.copy(), memory) for memory in [{memories}]]"]
        yield from (_lines(*making), code.call, _lines(*checks))

    def _tensors(self, case: Case, detail: Detail) -> list[ScriptTensor]:
        inputs, outputs = operands_of(case)
        is_aligned = detail is Detail.EVERY_PASS or self.margins.align > 1
        place = self._fence or (Site.ALIGNED if is_aligned else Site.ANYWHERE)
        return [
            ScriptTensor(
                operand,
                self.code_of(case)._variables,
                filler=0 if role.is_listed else values.filler(operand, is_input=operand in inputs),
                is_watched=self._watches_memory,
                is_vast=is_vast_view(case, spec),
                place=place,
                margins=margins_at(self._side, self.margins, is_input=operand in inputs),
            )
            for operand, (role, spec) in zip(inputs + outputs, case._operands.each(), strict=True)
        ]

    def _is_recorded(self, case: Case) -> bool:
        """Whether its results are listed. A formula's conversion would not saturate."""
        return not has_formula(case) or bool(self.margins.saturates and converted_types(case))

    def _making(self, step: int, tensors: list[ScriptTensor], call: Call | None) -> Iterator[str]:
        case = self.steps[step]._sent
        code, start = self.code_of(case), 1 + _APART * step
        # Results that are listed are those of the very same data.
        exactly = literal if step == len(self.steps) - 1 and self._is_recorded(case) else values.exactly
        yield from (f"{name} = None" for name in absent_from(case) if name in code._variables)
        for position, (tensor, (role, spec)) in enumerate(zip(tensors, case._operands.each(), strict=True)):
            has_data = role.is_read or keeps_destination(case._valid)
            is_needed = has_data or tensor.name in code._variables or RESULT not in code._variables
            if spec.same_as is not None or not (is_needed or tensor.is_watched or _has_memory_in(code, tensor)):
                continue
            if role.is_listed:
                data: str | None = literal(converted(case._operands.values(position), case._type_of(spec)))
            elif spec.constant:
                data = literal(constants_of(case)[position])
            elif call and (has_data or self.fault.kind == "unwritten"):
                data = exactly(call.plan.regions[position].bits(call.before).view(tensor.operand.dtype))
            else:
                types = case._type_of(spec), *converted_types(case)
                most = whole_numbers(case.op, case._type)[-1:] if takes_whole_numbers(case.op) else ()
                data = values.counting(tensor.operand, start, types, *most) if has_data else None
                start += rounded_up(prod(spec.shape), _APART)
            yield from tensor.making(data, has_zero_padding=has_data and spec.layout.pads_with_zeros)

    def _expecting(self, case: Case, tensors: list[ScriptTensor], call: Call | None) -> Iterator[str]:
        if call and self._is_recorded(case):
            arrays = ", ".join(recorded(call))
            yield f"expected = [{arrays}]" if returns_a_list(case) else f"expected = {arrays}"
        else:
            names = [tensor.name for tensor in tensors]
            yield from expected_lines(case, names[: len(case.inputs)], names[len(case.inputs)])

    def _comparing(self, case: Case, outputs: list[ScriptTensor], call: Call | None) -> Iterator[str]:
        sets_result, is_list = RESULT in self.code_of(case)._variables, returns_a_list(case)
        if not sets_result:
            elements = ", ".join(tensor.elements for tensor in outputs)
            actual = f"[{elements}]" if is_list else elements
        else:
            actual = f"[array for array in {RESULT} if array is not None]" if is_list and absent_from(case) else RESULT
        only = self.only if call and call.number == self.fault.call else None
        if call and self.only and not only:
            return
        checks = [list(self._comparison(case, number, only, call)) for number in range(len(outputs))]
        if not is_list:
            yield from (f"actual = {actual}", *checks[0])
        elif only:
            yield f"expected, actual = expected[{only.output}], {actual}[{only.output}]"
            yield from checks[only.output]
        elif checks.count(checks[0]) == len(checks):
            yield from (f"pairs = zip(expected, {actual}, strict=True)", "for expected, actual in pairs:")
            yield from (f"    {line}" for line in checks[0])
        else:
            yield f"pairs = zip(expected, {actual}, strict=True)"
            for tensor, lines in zip(outputs, checks, strict=True):
                yield from (f"expected, actual = next(pairs)  # {tensor.name}", *lines)
        if self.fault.kind == "bad_padding" and not sets_result:
            yield from self._comparing_padding(case, outputs)

    def _comparing_padding(self, case: Case, outputs: list[ScriptTensor]) -> Iterator[str]:
        plan = Plan(case, 0)
        for tensor, region in zip(outputs, plan.outputs, strict=True):
            value = plan.padding_bits(region)
            if value is not None and tensor.operand.strides is None:
                wanted = literal(np.array(region.type.from_bits(value)))
                yield f"padding, value = {tensor.padding}, {wanted}"
                yield 'print("expected padding of", value, "actual", padding)'
                yield f'assert padding.tobytes() == value.tobytes() * padding.size, "{WRONG} padding"'

    def _comparison(self, case: Case, output: int, only: Element | None, call: Call | None) -> Iterator[str]:
        element, shows_bits = case._type_of(case.outputs[output]), bool(call and call.is_special)
        is_left, takes_any_nan = leeway(call, output) if call else (None, False)
        if only:
            yield f"expected, actual = expected[{only.index}], actual[{only.index}]  # one that is wrong"
        for name in "expected", "actual":
            has_bits = shows_bits and element.part.is_float and element.bits <= 64
            bits = f', "bits", *map(hex, {name}.ravel()[:16].view(np.{element.raw}))' if has_bits else ""
            shown = f"{name}.tolist()" if largest_tensor(case) <= _MOST_PRINTED else name
            yield f'print("{name}", {shown}{bits})'
        if self.fault.kind in ("wrong_shape", "wrong_dtype"):
            yield 'print("expected", expected.shape, expected.dtype, "actual", actual.shape, actual.dtype)'
            yield f'assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), "{WRONG} shape or dtype"'
        if is_left is not None and not only:
            yield f"actual = np.where({literal(is_left)}, expected, actual)  # these may hold anything"
        if element.part.has_nan and shows_bits and (takes_any_nan or not self.keeps_nan_bits):
            yield "actual = np.where(np.isnan(actual) & np.isnan(expected), expected, actual)  # any NaN will do"
        if element.is_packed:  # the high bits of its byte are undefined
            differing = f"(actual.view(np.uint8) ^ expected.view(np.uint8)) & {element.all_ones}"
            yield f'assert not ({differing}).any(), "{WRONG} elements"'
        else:
            yield f'assert actual.tobytes() == expected.tobytes(), "{WRONG} elements"'


def _has_memory_in(code: NativeCode, tensor: ScriptTensor) -> bool:
    return any(variable.startswith(f"{tensor.name}_") for variable in code._variables)


def _lines(*lines: str) -> str:
    return "\n".join(line.strip("\n") for line in lines if line.strip())


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(text.rstrip() for text in texts if text.strip())
