"""Each name, keyword, command and option that the manual of 74ff3a0 showed is still there. There may be more."""

import inspect
import shlex
import tomllib
from importlib import import_module
from importlib.metadata import entry_points
from operator import attrgetter
from pathlib import Path

import pytest

from tensor_conformance import Supports, Violation, layouts, strategies

MANUAL = tomllib.loads(Path(__file__).with_name("74ff3a0").joinpath("manual.toml").read_text())
VALUES = {name: words.split() for name, words in MANUAL["values"].items()}


def broken_calls(shown, function):
    """How a call that followed the parameters in `shown` would now go wrong."""
    then, now = inspect.signature(eval(f"lambda {' '.join(shown.split())}: None")), inspect.signature(function)
    places = [name for name, parameter in now.parameters.items() if parameter.kind < parameter.VAR_POSITIONAL]
    for place, (name, old) in enumerate(then.parameters.items()):
        if old.kind == old.POSITIONAL_ONLY:
            name = places[place]
        new = now.parameters.get(name)
        if new is None:
            yield f"{name} is gone"
        elif old.kind != old.KEYWORD_ONLY and places[place : place + 1] != [name]:
            yield f"{name} has moved"
        elif old.default is not old.empty and new.default is new.empty:
            yield f"{name} is required"
        elif old.default not in (old.empty, ...) and new.default != old.default:
            yield f"{name} has another default"
    positional = [None for old in then.parameters.values() if old.kind != old.KEYWORD_ONLY]
    keywords = {name: None for name, old in then.parameters.items() if old.kind == old.KEYWORD_ONLY}
    try:
        now.bind(*positional, **keywords)
    except TypeError as error:
        yield str(error)


@pytest.mark.parametrize(
    ("function", "first"),
    [
        (lambda b, a, c=1: 0, "a has moved"),
        (lambda a, *, b, c=1: 0, "b has moved"),
        (lambda a, b, d=1: 0, "c is gone"),
        (lambda a, b, c: 0, "c is required"),
        (lambda a, b, c=2: 0, "c has another default"),
        (lambda a, b, c=1, *, d: 0, "'d'"),
        (lambda a, b, c=1, d=2, *, e=3: 0, "nothing"),
    ],
)
def test_changes_are_noticed_and_additions_allowed(function, first):
    assert first in next(broken_calls("a, b, c=1", function), "nothing")


@pytest.mark.parametrize("module", MANUAL["names"])
def test_names_take_the_same_calls(module):
    broken = []
    for shown in MANUAL["names"][module]:
        name, is_call, parameters = shown.partition("(")
        value = attrgetter(name)(import_module(module))
        if is_call:
            broken += [f"{name}: {how}" for how in broken_calls(parameters.removesuffix(")"), value)]
    assert not broken


@pytest.mark.parametrize("line", MANUAL["commands"], ids=lambda line: line.split()[0])
def test_commands_take_the_same_options(line):
    main = entry_points(group="console_scripts")["conformance"].load()
    name, *arguments = shlex.split(line)
    assert main.get_command(None, name).make_context(name, arguments).args == []


def test_pytest_takes_the_same_options(pytester):
    options = [f"--conformance-{option}" for option in MANUAL["pytest"].split()]
    assert pytester.parseconfig(*options).option.file_or_dir == []


@pytest.mark.parametrize("name", MANUAL["backends"])
def test_shipped_backends_take_the_same_options(name):
    backend = entry_points(group="tensor_conformance.backends")[name].load()
    assert set(MANUAL["backends"][name].split()) <= inspect.signature(backend).parameters.keys()


def test_relaxations_and_kinds_keep_their_names():
    assert [list(Supports(relax=[name]).relax) for name in VALUES["relax"]] == [[name] for name in VALUES["relax"]]
    assert [Violation(kind, "seen").kind for kind in VALUES["kinds"]] == VALUES["kinds"]


def test_the_default_row_has_not_grown():
    row = Supports()
    assert (set(row.ops), set(row.dtypes)) == (set(VALUES["default_ops"]), set(VALUES["default_dtypes"]))
    assert (list(row.layouts), set(row.index_dtypes)) == ([layouts.Buffer()], {"int32", "int64"})
    assert (list(row.pad_modes), list(row.aliasing)) == (["constant"], [])


def test_a_layout_class_stands_for_nothing_that_is_opt_in():
    row = Supports(ops=["clone"], dtypes=["int8"], layouts=[layouts.Strided, layouts.Tiled, layouts.Tagged], max_rank=3)
    tensors = [tensor for case in strategies.boundaries(row) for tensor in (*case.inputs, *case.outputs)]
    assert {tensor.layout.kind for tensor in tensors} == {"strided", "tiled", "tagged"}
    for tensor in tensors:
        assert tensor.allocated == tensor.shape
        assert not (
            tensor.layout.runs_backwards or tensor.layout.pads_with_zeros or getattr(tensor.layout, "shard", None)
        )
