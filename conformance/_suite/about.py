"""Sums up a backend's capability rows for the reports."""

from dataclasses import replace

from tensor_conformance import layouts, ops
from tensor_conformance._dtypes import DTYPES
from tensor_conformance._suite.result import About
from tensor_conformance._supports import Supports
from tensor_conformance._worker.host import Description


def describe(about: About, description: Description) -> About:
    rows = description.rows
    return replace(
        about,
        name=description.name,
        label=description.label,
        device=description.device,
        ops=tuple(op for op in ops._BY_NAME if any(op in row.ops for row in rows)),
        layouts=tuple(kind for kind in layouts._BY_KIND if any(x.kind == kind for row in rows for x in row.layouts)),
        dtypes=tuple(dtype for dtype in DTYPES if any(dtype in row.dtypes for row in rows)),
        relaxations=tuple(dict.fromkeys(_relaxation(row) for row in rows if row.relax)),
    )


def _relaxation(row: Supports) -> str:
    dtypes = "any dtype" if len(row.dtypes) == len(DTYPES) else ", ".join(row.dtypes)
    op_names = "any op" if len(row.ops) == len(ops._BY_NAME) else ", ".join(row.ops)
    return f"{', '.join(row.relax)} for {dtypes} in {op_names}"
