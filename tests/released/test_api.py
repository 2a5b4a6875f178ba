"""Today's package offers all that each release did. It may offer more."""

import json
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import click
import pytest

from .describe import describe_command, describe_module, describe_package, describe_traits

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/api.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def broken_promises(released, today):
    for name, facts in released.items():
        if name not in today:
            yield f"{name} is gone"
            continue
        for fact, was in facts.items():
            now = today[name].get(fact)
            if fact == "parameters" and now is not None:
                yield from (f"{name}: {change}" for change in parameter_changes(was, now))
            elif not is_kept(fact, was, now):
                yield f"{name}: {fact} was {was!r} and is {now!r}"


def is_kept(fact, was, now):
    if now is None:
        return was is None
    if fact in ("bases", "choices"):
        return set(was) <= set(now)
    if fact in ("abstract", "required"):
        return set(now) <= set(was)
    if fact == "match_args":
        return now[: len(was)] == was
    if fact == "hashable":
        return now or not was
    return is_same_value(was, now)


def is_same_value(was, now):
    """Equal, except that an instance of a dataclass may have gained fields."""
    if isinstance(was, dict) and isinstance(now, dict) and "instance of" in was:
        return all(field in now and is_same_value(value, now[field]) for field, value in was.items())
    if isinstance(was, list) and isinstance(now, list):
        return len(was) == len(now) and all(map(is_same_value, was, now))
    return was == now


def parameter_changes(released, today):
    names = [name for name, *_ in today]
    for position, (name, kind, *default) in enumerate(released):
        if name not in names:
            yield f"{name} is gone"
            continue
        _, kind_now, *default_now = today[names.index(name)]
        if kind_now != kind:
            yield f"{name} was {kind} and is {kind_now}"
        elif kind not in ("keyword_only", "var_keyword") and names.index(name) != position:
            yield f"{name} has moved"
        if default and not is_same_value(default, default_now):
            yield f"{name} no longer defaults to {default[0]!r}"
    released_names = [name for name, *_ in released]
    for name, kind, *default in today:
        if name not in released_names and not default and not kind.startswith("var_"):
            yield f"{name} is new and has no default"


@each_release
def test_the_released_api_is_still_offered(release):
    released = json.loads((release / "api.json").read_text())
    broken = list(broken_promises(released, describe_package()))
    assert not broken, "\n".join(broken)


@each_release
def test_traits_keep_their_names_and_values(release):
    """Known failures are conditions over traits, so a trait that changes would hide or uncover other cases."""
    released = json.loads((release / "traits.json").read_text())
    broken = list(broken_promises(released, describe_traits(release)))
    assert not broken, "\n".join(broken)


def test_the_first_release_is_among_those_compared():
    assert "0.1.0" in [release.name for release in RELEASES]


def module_of(**names):
    return describe_module(SimpleNamespace(__name__="m", __all__=list(names), **names))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ({}, ["m.f is gone"]),
        ({"f": lambda b, a, c=1: 0}, ["m.f: a has moved", "m.f: b has moved"]),
        ({"f": lambda a, b, c=2: 0}, ["m.f: c no longer defaults to 1"]),
        ({"f": lambda a, b, c: 0}, ["m.f: c no longer defaults to 1"]),
        ({"f": lambda a, b, d=1: 0}, ["m.f: c is gone"]),
        ({"f": lambda a, b, *, c=1: 0}, ["m.f: c was positional_or_keyword and is keyword_only"]),
        ({"f": lambda a, b, c=1, *, d: 0}, ["m.f: d is new and has no default"]),
        ({"f": lambda a, b, c=1, d=2, *, e=3: 0, "g": lambda: 0}, []),
    ],
    ids=["removed", "reordered", "new default", "no default", "renamed", "keyword only", "new required", "additions"],
)
def test_the_comparison_refuses_changes_and_allows_additions(names, expected):
    assert list(broken_promises(module_of(f=lambda a, b, c=1: 0), module_of(**names))) == expected


def test_the_comparison_sees_attributes_that_only_instances_have():
    class Before:
        def __init__(self):
            self.shape, self.offset = (), 0

    @dataclass(frozen=True)
    class After:
        shape: tuple = ()

    assert list(broken_promises(module_of(C=Before), module_of(C=After))) == ["m.C.offset is gone"]


def test_the_comparison_sees_changed_options():
    before = click.Command("c", params=[click.Option(["--op", "-o"], multiple=True)])
    after = click.Command("c", params=[click.Option(["--op"]), click.Option(["--new"])])
    broken = broken_promises(describe_command("c", before), describe_command("c", after))
    assert list(broken) == ["c --op: repeats was True and is False", "c -o is gone"]
