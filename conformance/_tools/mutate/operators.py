"""The changes that make mutants."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tensor_conformance._tools.mutate.tokens import Tokens

_OPERATORS = {
    **{"+": ["-"], "-": ["+"], "*": ["+"], "/": ["*"], "%": ["/"], "++": ["--"], "--": ["++"]},
    **{"<<": [">>"], ">>": ["<<"], "&": ["|"], "|": ["&"], "^": ["|"]},
    **{"+=": ["-=", "="], "-=": ["+=", "="], "*=": ["+="], "/=": ["*="], "%=": ["/="]},
    **{"<<=": [">>="], ">>=": ["<<="], "&=": ["|="], "|=": ["&=", "="], "^=": ["|="]},
    **{"==": ["!="], "!=": ["=="], "&&": ["||"], "||": ["&&"], "^^": ["||"]},
}
_PREFIXES = {"-": [""], "!": [""], "~": [""], "++": ["--"], "--": ["++"]}
# Each bound moves by one, both ways.
_BOUNDS = {"<": ["<=", "+ 1 <"], "<=": ["<", "<= 1 +"], ">": [">=", "> 1 +"], ">=": [">", "+ 1 >="]}
_OPPOSITES = [
    ("min", "max"),
    ("any", "all"),
    ("equal", "notEqual"),
    ("lessThan", "lessThanEqual"),
    ("greaterThan", "greaterThanEqual"),
]
_FUNCTIONS = {**dict(_OPPOSITES), **{second: first for first, second in _OPPOSITES}}
_OTHER_LANE = str.maketrans("xyzwrgba", "yxyzgrgb")
_KEYWORDS = ("return", "else", "do", "case")
_BEFORE_A_STATEMENT = (";", "{", "}", ")", "else", ":")
_NO_PLAIN_STATEMENT = ("if", "for", "while", "switch", "else", "do", "case", "default")
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]+|0[0-7]*|[1-9]\d*)([uUlLsS]*)")


class Change(NamedTuple):
    kind: str
    start: int
    end: int
    text: str


def changes(source: str) -> Iterator[Change]:
    tokens, index = Tokens(source), 0
    while index < len(tokens):
        if _opens_declaration(tokens, index):
            index = tokens.find(index + 1)
        else:
            token = tokens[index]
            yield from _dropped(tokens, index)
            yield from _unbounded(tokens, index, source)
            yield from (Change(kind, token.start, token.end, text) for kind, text in _replacements(tokens, index))
        index += 1


def _opens_declaration(tokens: Tokens, index: int) -> bool:
    """Layout qualifiers and array lengths are the shader's interface. Changing them would only add easy kills."""
    kind, name, bracket = tokens.at(index - 2), tokens.at(index - 1), tokens[index].text
    if bracket == "[" and name.text == "]":  # a further length
        opening = max((i for i in range(index) if tokens[i].text == "[" and tokens.find(i + 1) == index - 1), default=0)
        return _opens_declaration(tokens, opening)
    is_declared = kind.kind == name.kind == "name" and kind.text not in _KEYWORDS
    return (bracket == "(" and name.text == "layout") or (bracket == "[" and is_declared)


def _replacements(tokens: Tokens, index: int) -> Iterator[tuple[str, str]]:
    before, (kind, text, *_), after = tokens.at(index - 1), tokens[index], tokens.at(index + 1)
    if kind == "symbol":
        ends_operand = before.text in (")", "]") or (before.kind != "symbol" and before.text not in _KEYWORDS)
        yield from (("operator", other) for other in (_OPERATORS if ends_operand else _PREFIXES).get(text, ()))
        yield from (("bound", other) for other in _BOUNDS.get(text, ()))
    elif integer := _INTEGER.fullmatch(text):
        digits, suffix = integer.groups()
        is_hex = "x" in digits.lower()
        value = int(digits, 16 if is_hex else 8 if digits.startswith("0") else 10)
        yield from (("constant", f"{hex(n) if is_hex else n}{suffix}") for n in (value + 1, value - 1) if n >= 0)
    elif kind == "float":
        yield "constant", f"({text} + 1)"
    elif text in ("true", "false"):
        yield "constant", "false" if text == "true" else "true"
    elif text in _FUNCTIONS and after.text == "(":
        yield "operator", _FUNCTIONS[text]
    elif before.text == "." and re.fullmatch("[xyzw]{1,4}|[rgba]{1,4}", text):
        yield "swizzle", text.translate(_OTHER_LANE) if len(set(text)) == 1 else text[::-1]


def _unbounded(tokens: Tokens, index: int, source: str) -> Iterator[Change]:
    """A guard that always or never holds, and a clamp that does not clamp."""
    name = tokens[index]
    if tokens.at(index + 1).text != "(" or index + 3 >= len(tokens):
        return
    first, closing = tokens[index + 2], tokens[tokens.find(index + 2)]
    if name.text == "if":
        yield from (Change("condition", first.start, closing.start, fixed) for fixed in ("true", "false"))
    elif name.text in ("min", "max", "clamp"):
        comma = tokens[tokens.find(index + 2, ",")]
        yield Change("bound", name.start, closing.end, f"({source[first.start : comma.start]})")


def _dropped(tokens: Tokens, index: int) -> Iterator[Change]:
    """Any statement but a declaration or the return of a value."""
    before, first, second = tokens.at(index - 1), tokens[index], tokens.at(index + 1)
    if before.text not in _BEFORE_A_STATEMENT or first.text in _NO_PLAIN_STATEMENT:
        return
    is_jump = first.text in ("return", "break", "continue")
    if is_jump:
        is_statement = second.text == ";"
    elif first.text in ("++", "--"):
        is_statement = before.text != ")"
    else:
        is_statement = first.kind == "name" and second.kind == "symbol" and second.text != ";"
    last = tokens[tokens.find(index, ";", "{")]
    if is_statement and last.text == ";" and first.text != "layout" and not _is_in_expression(tokens, index):
        yield Change("statement", first.start, last.end, ";")


def _is_in_expression(tokens: Tokens, index: int) -> bool:
    """Whether the token is in the head of a `for`, or after the colon of a `?:`."""
    if tokens[tokens.find(index)].text == ")":
        return True
    start = max((i for i in range(index) if tokens[i].text in (";", "{", "}")), default=0)
    return tokens.at(index - 1).text == ":" and any(token.text == "?" for token in tokens[start:index])
