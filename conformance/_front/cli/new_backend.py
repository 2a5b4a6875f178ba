"""`conformance new-backend`."""

import re
from pathlib import Path

import click

from tensor_conformance._basics.errors import BadInput

_TEMPLATES = Path(__file__).with_name("scaffold")
_HEADER = Path(__file__).parents[2] / "_exec" / "tensor_conformance.h"
_WORKFLOW = ".github/workflows/conformance.yml"
# Each comes from the template of its name, unless another is given.
_FILES = {
    "python": (
        "pyproject.toml",
        "{package}/__init__.py",
        "{package}/kernels.py",
        "tests/test_conformance.py",
        _WORKFLOW,
    ),
    "c": ("kernels.c", "Makefile", "pyproject.toml", _WORKFLOW),
}
_OTHER_TEMPLATES = {("c", "pyproject.toml"): "settings.toml"}
_NEXT_STEPS = {
    "python": ("pip install -e .", "conformance backends --check {name}", "pytest"),
    "c": ("make", "conformance run"),
}
_LONGEST_NAME = 32


@click.command()
@click.argument("name")
@click.option(
    "--language",
    type=click.Choice(list(_FILES)),
    default="python",
    help="A plugin with its pytest file (the default), or a C program with its Makefile.",
)
def new_backend(name: str, language: str) -> None:
    """Write a working backend and its CI workflow into a new folder NAME."""
    import shutil

    _require_usable(name)
    folder, files = Path(name), _rendered(name, language)
    try:
        folder.mkdir()
    except FileExistsError:
        raise BadInput(f"{name} already exists here, and nothing is overwritten; choose another name") from None
    except OSError as error:
        raise BadInput(f"cannot create {name}: {error.strerror}") from None
    try:
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
    except OSError as error:
        shutil.rmtree(folder)
        raise BadInput(f"cannot write into {name}: {error.strerror}") from None
    for path in files:
        click.echo(f"wrote {folder / path}")
    click.echo("\n  ".join(["\nNext:", "cd {name}", *_NEXT_STEPS[language]]).format(name=name))


def _require_usable(name: str) -> None:
    from tensor_conformance._host.worker.target import installed

    if len(name) > _LONGEST_NAME:
        raise BadInput(f"a backend's name has {_LONGEST_NAME} characters at most, not {len(name)}")
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
        raise BadInput(
            f"{name!r} cannot name a backend: start with a letter, and use lower-case ASCII letters and digits "
            "joined by single hyphens or underscores, as in my-gpu"
        )
    for taken in installed():
        if _package(taken) == _package(name):
            raise BadInput(f"a backend named {taken} is already installed; choose another name")


def _package(name: str) -> str:
    """The suffix keeps it from being a keyword, or from hiding the library that it tests."""
    return f"{name.replace('-', '_')}_backend"


def _rendered(name: str, language: str) -> dict[str, str]:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), undefined=jinja2.StrictUndefined, keep_trailing_newline=True
    )
    names = {"name": name, "package": _package(name), "title": "".join(map(str.capitalize, re.split("[-_]", name)))}
    files = {_HEADER.name: _HEADER.read_text(encoding="utf-8")} if language == "c" else {}
    for path in _FILES[language]:
        template = _OTHER_TEMPLATES.get((language, path), Path(path).name)
        files[path.format(**names)] = templates.get_template(f"{template}.jinja").render(names, language=language)
    return files
