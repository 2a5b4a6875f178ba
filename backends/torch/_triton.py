"""What a launch does differently if it uses Triton: the case picks an autotuner's configuration, and few kernels are
compiled. Nothing here imports Triton, and outside a launch it behaves as ever."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, wraps
from typing import Any, Self
from weakref import WeakKeyDictionary

from tensor_conformance._model.call_context import CallContext

__tracebackhide__ = True

_ALIGNED = "D"  # Triton's mark for an argument that is a multiple of 16
_UNSEEN = "the kernels that Triton compiles for a mix of aligned and unaligned operands"
# A tuner passes over a configuration that raises one of these.
_UNFIT = "OutOfResources", "CompileTimeAssertionFailure", "PTXASError"

_in_use: list["Triton"] = []
_labels: WeakKeyDictionary[Any, list[str]] = WeakKeyDictionary()  # of each tuner's configurations


def is_imported() -> bool:
    return "triton.runtime.autotuner" in sys.modules


def warm_up() -> None:
    """The first launch reports whatever goes wrong here."""
    if is_imported():
        with suppress(Exception):
            triton = sys.modules["triton"]
            triton.compiler.make_backend(triton.runtime.driver.active.get_current_target()).hash()


class Triton:
    """Enter `on(operands)` around each launch."""

    def __init__(self, context: CallContext) -> None:
        self._context = context
        self._knobs: dict[str, Sequence[str]] = {}
        self._is_unaligned = self.takes_all_as_unaligned = False

    def on(self, operands: Iterable[Any]) -> Self:
        self._is_unaligned = self.takes_all_as_unaligned or any(x is not None and x.data_ptr() % 16 for x in operands)
        return self

    def __enter__(self) -> Self:
        if is_imported():
            _intercept()
        _in_use.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        _in_use.pop()

    def take_knobs(self) -> dict[str, Sequence[str]]:
        """One for each autotuner that has been called since."""
        knobs, self._knobs = self._knobs, {}
        return knobs

    def run_as_chosen(self, run: Callable[..., Any], tuner: Any, arguments: Sequence[Any], keywords: Any) -> Any:
        """With the case's configuration, or the next one that the tuner itself might have picked."""
        configs, case = tuner.configs, self._context.case
        if len(labels := _labels.get(tuner, [])) != len(configs):
            labels = _labels[tuner] = _labels_of(configs)
        knob = f"{tuner.base_fn.__name__}_config"
        self._knobs[knob] = labels
        # A case that lacks the knob still has a configuration of its own, so that all of them run.
        label = dict(case.knobs).get(knob)
        number = labels.index(label) if label in labels else case._digest % len(configs)
        tuner.nargs = dict(zip(tuner.arg_names, arguments, strict=False))
        allowed = list(tuner.prune_configs(keywords))
        first = allowed.index(configs[number]) if configs[number] in allowed else number % len(allowed)
        for tried, config in enumerate(allowed[first:] + allowed[:first], start=1):
            tuner.configs = [config]
            try:
                kernel = run(tuner, *arguments, **keywords)
            except Exception as error:
                if type(error).__name__ not in _UNFIT or tried == len(allowed):
                    raise
                continue
            finally:
                tuner.configs = configs
            self._context.reach(f"{knob} {labels[configs.index(config)] if config in configs else config}")
            return kernel

    def drop_hints(self, specialization: list[tuple[Any, Any]]) -> None:
        """Triton compiles a kernel for each pattern of aligned arguments, and views have nearly a pattern each.

        So where an operand is unaligned, all arguments count as such. That kernel is right for any, as with
        `do_not_specialize_on_alignment`. A call with aligned operands gets the very kernel that it always has.
        """
        if self._is_unaligned:
            self._context.unchecked.add(_UNSEEN)
            for place, (kind, mark) in enumerate(specialization):
                if kind != "constexpr" and mark == _ALIGNED:
                    specialization[place] = kind, ""


def _labels_of(configs: Sequence[Any]) -> list[str]:
    """By the settings in which they differ."""
    settings = [config.all_kwargs() for config in configs]
    names = dict.fromkeys(name for one in settings for name in one)
    varied = [name for name in names if len({repr(one.get(name)) for one in settings}) > 1]
    labels = [",".join(f"{name}={one.get(name)}" for name in varied) for one in settings]
    is_telling = len(set(labels)) == len(labels) and not any(" at 0x" in label for label in labels)
    return labels if is_telling else [f"#{number}" for number in range(len(configs))]


@cache
def _intercept() -> None:
    tuners, jit = sys.modules["triton.runtime.autotuner"].Autotuner, sys.modules["triton.runtime.jit"]
    run = tuners.run

    @wraps(run)
    def run_tuner(tuner: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if _in_use and len(tuner.configs) > 1:
            return _in_use[-1].run_as_chosen(run, tuner, arguments, keywords)
        return run(tuner, *arguments, **keywords)

    tuners.run = run_tuner
    if key_of := getattr(jit, "compute_cache_key", None):  # an older Triton just compiles more

        def compute_cache_key(keys: Any, specialization: Any, options: Any) -> Any:
            if _in_use:
                _in_use[-1].drop_hints(specialization)
            return key_of(keys, specialization, options)

        vars(jit).update(compute_cache_key=compute_cache_key)
