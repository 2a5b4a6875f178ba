"""The Markdown and HTML reports, from the templates beside this file."""

import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tensor_conformance._basics.text import printable
from tensor_conformance._report import wording
from tensor_conformance._report.data import Data


def render(template: str, report: Data) -> str:
    cells = [{(c["op"], c["layout"], c["dtype"]): c for c in backend["matrix"]} for backend in report["backends"]]
    return fill(template, report=report, cells=cells)


def fill(template: str, **values: object) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=".html" in template,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"markdown": _markdown_text, "fenced": _fenced}
    return printable(environment.get_template(template).render(wording=wording, **values))


def _markdown_text(text: str) -> str:
    """One line, with a backslash before everything that Markdown or its HTML could act on."""
    return re.sub(r"([\\`*_\[\]<>|&#!~$@:])", r"\\\1", " ".join(text.split()))


def _fenced(lines: list[str], language: str = "text") -> str:
    text = "\n".join(lines)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"
