"""Sums up a backend's capability rows for the reports."""

from dataclasses import replace

from tensor_conformance._dtypes import DEFAULT_DTYPES, TYPES
from tensor_conformance._soundness import untested_arguments
from tensor_conformance._suite.result import About
from tensor_conformance._supports import Supports
from tensor_conformance._vocabulary import Vocabulary
from tensor_conformance._worker.host import Description


def describe(about: About, description: Description) -> About:
    rows = description.rows
    vocabulary = Vocabulary.of(rows)
    return replace(
        about,
        name=description.name,
        label=description.label,
        device=description.device,
        ops=tuple(op for op in vocabulary.op_types if any(op in row._op_types for row in rows)),
        layouts=tuple(
            kind for kind in vocabulary.layout_types if any(x.kind == kind for row in rows for x in row.layouts)
        ),
        dtypes=tuple(dtype for dtype in TYPES if any(dtype in row.dtypes for row in rows)),
        warnings=tuple(untested_arguments(rows)),
        relaxations=tuple(dict.fromkeys(_relaxation(row) for row in rows if row.relax)),
    )


def _relaxation(row: Supports) -> str:
    dtypes = "any dtype" if row.dtypes == DEFAULT_DTYPES else ", ".join(row.dtypes)
    op_names = "any op" if row.ops == Supports.ops else ", ".join(row._op_types)
    return f"{', '.join(row.relax)} for {dtypes} in {op_names}"
