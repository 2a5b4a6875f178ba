"""Splits a user's command into words. No shell ever reads them."""

import shlex
import sys


def words_of(command: str) -> list[str]:
    """As a POSIX shell would, except that on Windows a backslash belongs to a path. Raises `ValueError`."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = "" if sys.platform == "win32" else "\\"
    return list(lexer)
