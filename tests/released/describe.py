"""Describes what the installed package offers, as one line of facts for each public name.

`python tests/released/describe.py FOLDER` records a release: its API, and the traits of the cases in FOLDER/cases.
Annotations, docstrings and private module paths are left out, since programs do not depend on them.
"""

import ast
import dataclasses
import inspect
import json
import subprocess
import sys
import textwrap
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path
from unittest.mock import Mock

import click

PACKAGE = "tensor_conformance"
SUBMODULES = [
    *("ops", "layouts", "strategies", "testing"),
    *("backends.numpy", "backends.tile", "backends.vulkan", "backends.vulkan.executorch"),
    *("backends.ncnn", "backends.onnxruntime"),
]
# The first depends on the host, and a built-in backend may add to the others.
VALUES_THAT_VARY = {"device", "capabilities", "environment"}


def describe_package():
    api = describe_module(import_module(PACKAGE))
    for name in SUBMODULES:
        api |= describe_module(import_module(f"{PACKAGE}.{name}"))
    for point in distribution("tensor-conformance").entry_points:
        api[f"entry point {point.group} {point.name}"] = {} if "._" in point.value else {"loads": point.value}
        if point.group == "console_scripts":
            api |= describe_command(point.name, point.load())
        if point.group == "pytest11":
            api |= describe_pytest_options(point.load())
    return api


def describe_module(module):
    api = {}
    for name in module.__all__:
        path, value = f"{module.__name__}.{name}", getattr(module, name)
        if inspect.ismodule(value):
            api[path] = {"is": "module"}
        elif inspect.isclass(value):
            api |= describe_class(path, value)
        elif callable(value):
            api[path] = {"is": "function", "parameters": parameters_of(value)}
        else:
            api[path] = {"is": "constant", "value": plain(value)}
    return api


def describe_class(path, cls):
    facts = {
        "is": "class",
        "bases": [base.__name__ for base in cls.__mro__[1:] if is_exported(base)],
        "abstract": sorted(getattr(cls, "__abstractmethods__", ())),
        "hashable": cls.__hash__ is not None,
        "match_args": list(getattr(cls, "__match_args__", ())),
    }
    # An exception with no `__init__` of its own takes any arguments, and has no signature.
    if cls.__init__ is not Exception.__init__:
        facts["parameters"] = parameters_of(cls)
    members = sorted(name for name in member_names(cls) if not name.startswith("_"))
    return {path: facts} | {f"{path}.{name}": describe_member(cls, name) for name in members}


def is_exported(cls):
    modules = ["builtins", PACKAGE, *(f"{PACKAGE}.{name}" for name in SUBMODULES)]
    return cls is not object and any(getattr(import_module(name), cls.__name__, None) is cls for name in modules)


def member_names(cls):
    """Also those that only an instance has: fields, and whatever a method assigns to `self`."""
    for owner in cls.__mro__:
        if owner.__module__ not in sys.stdlib_module_names:
            yield from vars(owner)
            yield from inspect.get_annotations(owner)
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(owner)))):
                match node:
                    case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                        yield node.attr


def describe_member(cls, name):
    value = getattr(cls, name, None)
    if inspect.isfunction(value) or inspect.ismethod(value):
        takes_self = inspect.isfunction(inspect.getattr_static(cls, name))
        return {"is": "method", "parameters": parameters_of(value)[1:] if takes_self else parameters_of(value)}
    # A field's default is recorded with the constructor. A property reads like any other attribute.
    is_field = dataclasses.is_dataclass(cls) and name in {field.name for field in dataclasses.fields(cls)}
    if isinstance(value, str | int | float | tuple | dict) and not is_field and name not in VALUES_THAT_VARY:
        return {"is": "attribute", "value": plain(value)}
    return {"is": "attribute"}


def parameters_of(function):
    """Each as [name, kind], or as [name, kind, default]."""
    fields = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    made = {field.name: field.default_factory() for field in fields if callable(field.default_factory)}
    described = []
    for name, parameter in inspect.signature(function).parameters.items():
        default = [] if parameter.default is parameter.empty else [plain(made.get(name, parameter.default))]
        described.append([name, parameter.kind.name.lower(), *default])
    return described


def plain(value):
    if dataclasses.is_dataclass(value):
        fields = {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"instance of": type(value).__name__, **fields}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return repr(value) if isinstance(value, bytes) else f"a {type(value).__name__}"


def describe_command(path, command, parent=None):
    context = click.Context(command, parent, **command.context_settings)
    parameters = [parameter.to_info_dict() for parameter in command.get_params(context)]
    arguments = [parameter for parameter in parameters if parameter["param_type_name"] == "argument"]
    options = [parameter for parameter in parameters if parameter["param_type_name"] == "option"]
    required = [parameter for parameter in options if parameter["required"]]
    # Arguments go by number, since nobody types their names.
    required_names = [f"argument {n}" for n, argument in enumerate(arguments, 1) if argument["required"]]
    api = {path: {"required": required_names + [max(option["opts"], key=len) for option in required]}}
    for number, argument in enumerate(arguments, 1):
        api[f"{path} argument {number}"] = {"repeats": argument["nargs"] == -1}
    for option in options:
        facts = {"takes_value": not option["is_flag"], "repeats": option["multiple"]}
        if not option["is_flag"] and option["default"] not in (None, ()):
            facts["default"] = plain(option["default"])
        if "choices" in option["type"]:
            facts["choices"] = list(option["type"]["choices"])
        long_form, *short_forms = sorted(option["opts"], key=len, reverse=True)
        api[f"{path} {long_form}"] = facts
        api |= {f"{path} {form}": facts | {"short_for": long_form} for form in short_forms}
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        api |= describe_command(f"{path} {name}", command.get_command(context, name), context)
    return api


def describe_pytest_options(plugin):
    parser = Mock()
    plugin.pytest_addoption(parser)
    api = {}
    for method, spellings, keywords in parser.mock_calls:
        if method.endswith("addoption"):
            action = keywords.get("action", "store")
            facts = {"takes_value": action in ("store", "append"), "repeats": action == "append"}
            api |= {f"pytest {spelling}": facts for spelling in spellings}
    return api


def describe_traits(folder):
    """What `conformance show` prints for each entry of the case files in `folder`/cases."""
    command = [sys.executable, "-Pm", PACKAGE, "show", "cases"]
    shown = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    traits = {}
    for line in shown.splitlines():
        if line.startswith("cases/"):
            entry = line
        elif line.startswith("  traits: "):
            pairs = line.removeprefix("  traits: ").lower().split(", ")  # 0.1.0 showed every value in lower case
            traits[entry] = dict(pair.split("=") for pair in pairs)
    return traits


def write_one_entry_a_line(file, entries):
    lines = (f" {json.dumps(name)}: {json.dumps(facts)}" for name, facts in entries.items())
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    release = Path(sys.argv[1])
    write_one_entry_a_line(release / "api.json", describe_package())
    write_one_entry_a_line(release / "traits.json", describe_traits(release))
