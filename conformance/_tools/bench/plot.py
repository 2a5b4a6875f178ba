"""A bar for each case and run."""

from collections.abc import Sequence
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.text import one_line
from tensor_conformance._formats.outputs import PLOT, PLOT_TITLE, require_replaceable
from tensor_conformance._formats.writing import write_atomically
from tensor_conformance._tools.bench.results import Run

_SUFFIXES = (".png", ".svg", ".pdf")
_INCHES_PER_BAR = 0.13
_MOST_INCHES = 300


def require_plottable(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise BadInput(f"--plot {path}: the name must end in one of {', '.join(_SUFFIXES)}")
    if find_spec("matplotlib") is None:
        raise BadInput("--plot needs the `plot` extra: pip install matplotlib")
    require_replaceable(path, PLOT)


def plot(path: Path, runs: Sequence[Run]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    places = {name: place for place, name in enumerate(dict.fromkeys(row.name for run in runs for row in run.rows))}
    height = min(1.6 + _INCHES_PER_BAR * (len(runs) + 0.6) * len(places), _MOST_INCHES)
    thickness = 0.8 / len(runs)
    # Names are plain text: a dollar sign in one starts no formula.
    with rc_context({"text.parse_math": False, "svg.fonttype": "none", "font.size": 8}):
        figure = Figure(figsize=(10, height), layout="constrained")
        axes = figure.subplots()
        for number, run in enumerate(runs):
            centres = [places[row.name] - 0.4 + (number + 0.5) * thickness for row in run.rows]
            rates = [row.bytes_per_second / 1e9 if row.status == "timed" else 0 for row in run.rows]
            labels = [f"{row.seconds * 1e6:,.1f} us" if row.status == "timed" else row.status for row in run.rows]
            axes.bar_label(
                axes.barh(centres, rates, thickness, label=one_line(str(run))), labels, padding=2, fontsize=6
            )
        axes.set_yticks(list(places.values()), list(map(one_line, places)))
        axes.set(xlabel="GB/s, read plus written", ylim=(len(places) - 0.5, -0.5))
        axes.margins(x=0.12)
        figure.legend(loc="outside upper left", frameon=False)
        image = BytesIO()
        figure.savefig(image, format=path.suffix[1:].lower(), metadata={"Title": PLOT_TITLE})
    write_atomically(path, image.getvalue())
