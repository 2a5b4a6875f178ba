"""The options that the commands share."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

import click

from tensor_conformance._run.options import FLAGS

F = TypeVar("F", bound=Callable[..., Any])

backend_option = click.option(
    "--backend",
    "-b",
    "backend_names",
    multiple=True,
    metavar="B",
    help="NAME, module:Class or file.py:Class, then ,option=value for each option. Repeat it for more.",
)
processes_option = click.option(
    "-n", "processes", type=click.IntRange(min=0), default=1, metavar="N", help="Spread the run over N processes."
)


def run_options(*, generating: bool = True, without: Collection[str] = ()) -> Callable[[F], F]:
    def declare(command: F) -> F:
        for name, flag in reversed(FLAGS.items()):
            if name not in without and (generating or not flag.generating_only):
                kind = {"type": _explaining(flag.parse), "metavar": flag.metavar} if flag.metavar else {"is_flag": True}
                option = f"--{name.replace('_', '-')}"
                command = click.option(option, name, multiple=flag.repeats, default=None, help=flag.help, **kind)(
                    command
                )
        return command

    return declare


def _explaining(parse: Callable[[str], object]) -> Callable[[str], object]:
    """Of a ValueError, click 8.2 shows only the value."""

    def parsed(text: str) -> object:
        try:
            return parse(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return parsed


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were on the command line, and so override the settings."""
    return {name: value for name, value in options.items() if value is not None and value is not False and value != ()}
