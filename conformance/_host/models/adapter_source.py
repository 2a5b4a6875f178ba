"""A backend's methods as source for a script, with just what they use, so that it holds the very code that failed."""

import ast
import inspect
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

_SUITE = "tensor_conformance"
_ROOT = "class Backend:\n    def setup(self):\n        pass"


def adapter_source(backend: object, bases: Sequence[type], methods: Iterable[str]) -> str:
    """It sets `adapter` to an object that has these methods. The classes in `bases` are left out."""
    copy = _Copy(backend, [cls for cls in reversed(type(backend).__mro__) if cls not in bases])
    for method in methods:
        copy.take_member(method)
    return copy.text()


class _Copy:
    def __init__(self, backend: object, classes: list[type]) -> None:
        self._backend = backend
        self._methods: dict[type, list[ast.stmt]] = {cls: [] for cls in classes}
        self._data: dict[str, str] = {}
        self._statements: dict[str, None] = {}  # at the top level, each after those that it needs
        self._seen: set[object] = set()

    def text(self) -> str:
        classes = [(cls.__name__, methods) for cls, methods in self._methods.items() if methods]
        bodies = ["\n\n".join(map(ast.unparse, methods)) for _, methods in classes]
        parent = "Backend" if any("super()" in body for body in bodies) else ""
        parts = [_ROOT] if parent else []
        for (name, _), body in zip(classes, bodies, strict=True):
            parts.append(f"class {name}{parent and f'({parent})'}:\n{textwrap.indent(body, ' ' * 4)}")
            parent = name
        making = [f"adapter = {parent}()", *(f"adapter.{name} = {value}" for name, value in self._data.items())]
        making += ["adapter.setup()"] * ("setup" in self._seen)
        spaced = (f"\n\n{text}\n\n" if text.startswith(("def ", "class ")) else text for text in self._statements)
        top = "\n".join(spaced).replace("\n" * 5, "\n" * 3).strip()
        return "\n\n\n".join(filter(None, [top, *parts, "\n".join(making)]))

    def take_member(self, name: str) -> None:
        if not self._is_new(name):
            return
        members = {cls: getattr(member, "fget", member) for cls in self._methods if (member := vars(cls).get(name))}
        functions = {cls: inspect.unwrap(member) for cls, member in members.items()}
        if not any(isinstance(function, FunctionType) for function in functions.values()):
            return self._take_data(name)
        for cls, function in reversed(functions.items()):
            tree = _without_annotations(ast.parse(textwrap.dedent(inspect.getsource(function))).body[0])
            self._methods[cls].append(tree)
            self._take_module(sys.modules.get(cls.__module__), function.__code__.co_firstlineno)
            self._take_names(tree, function.__globals__)
            if f"super().{name}" not in ast.unparse(tree):
                break

    def _take_data(self, name: str) -> None:
        value = getattr(self._backend, name, None)
        value = dict(value or {}) if name == "knobs" else value
        with suppress(ValueError, SyntaxError):
            if ast.literal_eval(repr(value)) == value:
                self._data[name] = repr(value)
                return
        if "setup" in self._seen or any("setup" in vars(cls) for cls in self._methods):
            self.take_member("setup")
        else:
            self._data[name] = f"...  # a {type(value).__name__}, which a script cannot spell"

    def _take_module(self, module: ModuleType | None, line: int) -> None:
        """What a user's file does before that line and gives no name, such as setting a variable of the environment."""
        if module and not module.__name__.startswith(_SUITE):
            for statement in _top_level(vars(module)):
                is_action = isinstance(statement, ast.Assign | ast.Expr) and not _bound_by(statement)
                is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
                if is_action and not is_docstring and statement.lineno < line:
                    self._take_statement(statement, vars(module))

    def _take_names(self, tree: ast.AST, variables: dict[str, Any]) -> None:
        nodes = list(ast.walk(tree))
        own = _bound_by(tree) | {node.arg for node in nodes if isinstance(node, ast.arg)}
        own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        for node in nodes:
            match node:
                case ast.Attribute(ast.Name("self") | ast.Call(ast.Name("super")), name, ast.Load()):
                    self.take_member(name)
                case ast.Name(name, ast.Load()) if name in variables and name not in own:
                    self._take_global(name, variables)

    def _take_global(self, name: str, variables: dict[str, Any]) -> None:
        value = variables[name]
        if not self._is_new((variables["__name__"], name)):
            return
        for statement in _top_level(variables):
            if name not in _bound_by(statement):
                continue
            if not (isinstance(statement, ast.ImportFrom) and str(statement.module).startswith(_SUITE)):
                self._take_statement(statement, variables, name)
            elif isinstance(value, FunctionType) and value.__name__ == name:
                self._take_global(name, value.__globals__)
            elif isinstance(value, type) and issubclass(value, Exception):
                self._statements[f"class {name}(Exception):\n    pass"] = None

    def _take_statement(self, statement: ast.stmt, variables: dict[str, Any], name: str = "") -> None:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            statement.names = [alias for alias in statement.names if _name_of(alias) == name]
        self._take_names(_without_annotations(statement), variables)
        self._statements[ast.unparse(statement)] = None

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new


def _top_level(variables: dict[str, Any]) -> list[ast.stmt]:
    with open(variables["__file__"], "rb") as file:
        return ast.parse(file.read()).body


def _bound_by(tree: ast.AST) -> set[str]:
    """The names that a statement gives in its own scope."""

    def names(node: ast.AST) -> Iterator[str]:
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                yield name
            case ast.alias():
                yield _name_of(node)
            case ast.comprehension():
                pass
            case _:
                for child in ast.iter_child_nodes(node):
                    yield from names(child)

    return set(names(tree))


def _name_of(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _without_annotations(tree: ast.stmt) -> ast.stmt:
    """They would need imports that nothing else does."""
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.AnnAssign):
            node.annotation = ast.Name("object")
    return tree
