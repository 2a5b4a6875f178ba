"""GLSL as tokens, which is all the parsing that mutation needs. The compiler weeds out what makes no sense."""

import re
from typing import NamedTuple

_TOKEN = re.compile(
    r"""
      (?P<skipped> //[^\n]* | /\*.*?\*/ | \[\[[^\]]*\]\]
                 | ^[ \t]*\#[ \t]*define[ \t]+\w+(?:\([^)]*\))?  # a macro's body is code like any other
                 | ^[ \t]*\#(?:\\\r?\n|[^\n])* )
    | (?P<float> (?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?[a-zA-Z]* | \d+[eE][-+]?\d+[a-zA-Z]* )
    | (?P<integer> \d\w* )
    | (?P<name> [A-Za-z_]\w* )
    | (?P<symbol> (?:<<|>>|[-+*/%&|^<>=!])= | <<|>>|\+\+|--|&&|\|\||\^\^ | [^\s\\] )
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


class Tokens(list[Token]):
    def __init__(self, source: str) -> None:
        matches = (match for match in _TOKEN.finditer(source) if match.lastgroup != "skipped")
        super().__init__(Token(str(match.lastgroup), match[0], *match.span()) for match in matches)

    def at(self, index: int) -> Token:
        """An empty token outside the source."""
        return self[index] if 0 <= index < len(self) else Token("", "", 0, 0)

    def find(self, start: int, *texts: str) -> int:
        """The first of these, or the bracket that closes the level of `start`. Nested brackets are passed over."""
        depth = 0
        for index in range(start, len(self)):
            text = self[index].text
            if depth == 0 and text in (*texts, *_CLOSING):
                return index
            depth += (text in _OPENING) - (text in _CLOSING)
        return len(self) - 1
