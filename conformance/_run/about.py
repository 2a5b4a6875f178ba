"""Sums up a backend's capability rows for the reports."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from zlib import crc32

from tensor_conformance._basics.dtypes import DEFAULT_DTYPES, TYPES
from tensor_conformance._host.worker.host import Description
from tensor_conformance._model.soundness import untested_arguments
from tensor_conformance._model.supports import Supports
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance._run.result import About, Cell, Relaxation


def describe(about: About, description: Description) -> About:
    rows = description.rows
    vocabulary = Vocabulary.of(rows)
    return replace(
        about,
        name=description.name,
        label=description.label,
        device=description.device,
        rows=tuple(crc32(repr(row).encode()) for row in rows),
        ops=tuple(op for op in vocabulary.op_types if any(op in row._op_types for row in rows)),
        layouts=tuple(
            kind for kind in vocabulary.layout_types if any(x.kind == kind for row in rows for x in row.layouts)
        ),
        dtypes=tuple(dtype for dtype in TYPES if any(dtype in row.dtypes for row in rows)),
        warnings=tuple(untested_arguments(rows)),
        relaxations=tuple(
            Relaxation(tuple(row.relax), tuple(row._op_types), tuple(row.dtypes)) for row in rows if row.relax
        ),
    )


def relaxations_in_words(about: About, ran: Collection[Cell]) -> list[str]:
    """Only for the ops and dtypes that ran."""
    lines = []
    for names, ops, dtypes in about.relaxations:
        cells = [cell for cell in ran if cell.op in ops and cell.dtype in dtypes]
        if cells:
            dtype_words = _listed("dtype", dtypes, DEFAULT_DTYPES, {cell.dtype for cell in cells})
            op_words = _listed("op", ops, Supports.ops, {cell.op for cell in cells})
            lines.append(f"{', '.join(names)} for {dtype_words} in {op_words}")
    return list(dict.fromkeys(lines))


def _listed(what: str, declared: Sequence[str], default: Sequence[object], ran: Collection[str]) -> str:
    return f"any {what}" if declared == default else ", ".join(name for name in declared if name in ran)
