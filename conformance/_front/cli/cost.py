"""`conformance cost`: what an op would cost on a tile-kernel chip."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tensor_conformance._formats.outputs import COST, COST_PICTURE, require_replaceable
from tensor_conformance._formats.writing import write_atomically

if TYPE_CHECKING:
    from tensor_conformance import ops
    from tensor_conformance.backends.tile import Cost

_LAYOUTS = click.Choice(["tiled", "row_major"])
_BAR_WIDTH = 20
_TRAFFIC = ("reads", "writes", "bytes_read", "bytes_written")


def _integers(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    try:
        return None if text is None else tuple(int(part) for part in text.strip("[]()").split(","))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of integers such as 0,2,3,1") from None


def _pad_value(context: click.Context, parameter: click.Parameter, text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a number nor 'none'") from None


@click.command(context_settings={"show_default": True})
@click.option("--op", "name", type=click.Choice(["permute", "transpose", "clone"]), default="permute")
@click.option("--shape", required=True, callback=_integers, metavar="N,N,...", help="The input's shape.")
@click.option("--dims", callback=_integers, metavar="D,D,...", help="The permutation, or the two dims to transpose.")
@click.option("--variant", type=click.Choice(["generic", "recursive"]), default="generic")
@click.option("--chip", type=click.Choice(["wormhole", "blackhole"]), default="wormhole")
@click.option("--dtype", default="bfloat16", metavar="NAME", help="A default dtype of 1, 2 or 4 bytes.")
@click.option("--layout", type=_LAYOUTS, default="tiled")
@click.option("--output-layout", type=_LAYOUTS, help="Where it differs from the input's.")
@click.option("--memory", type=click.Choice(["dram", "l1"]), default="dram", help="Of both tensors, interleaved.")
@click.option(
    "--pad-value",
    default="0",
    callback=_pad_value,
    metavar="NUMBER",
    help="What a permute writes into the output's padding; 'none' leaves it alone.",
)
@click.option("--json", "json_path", type=click.Path(dir_okay=False, path_type=Path), help="Also write it as JSON.")
@click.option(
    "--svg",
    "svg_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the load on links, banks and cores.",
)
def cost(
    name: str,
    shape: tuple[int, ...],
    dims: tuple[int, ...] | None,
    variant: str,
    chip: str,
    dtype: str,
    layout: str,
    output_layout: str | None,
    memory: str,
    pad_value: float | None,
    json_path: Path | None,
    svg_path: Path | None,
) -> None:
    """Simulate an op's duration on the tile-kernel device."""
    from tensor_conformance import Case, TensorSpec, Unsupported, layouts
    from tensor_conformance.backends.tile import TileBackend
    from tensor_conformance.backends.tile._cost.picture import draw

    require_replaceable(json_path, COST)
    require_replaceable(svg_path, COST_PICTURE)
    kinds = {"tiled": layouts.Tiled(memory), "row_major": layouts.RowMajor(memory)}
    backend = TileBackend(chip=chip, variant=variant)
    try:
        source = TensorSpec(shape, kinds[layout])
        case = Case(_make_op(name, dims, pad_value), dtype, [source], kinds[output_layout or layout])
        programs = backend.cost(case)
    except (ValueError, Unsupported) as error:
        raise click.UsageError(str(error)) from None

    report = {"format": 1, "clock": "simulated", "case": str(case), "chip": chip, "variant": variant, **_sum(programs)}
    click.echo(f"{case}\n{backend.device}, {variant} variant\n")
    _print(report, programs)
    if json_path is not None:
        write_atomically(json_path, json.dumps(report, indent=1) + "\n")
    if svg_path is not None:
        write_atomically(svg_path, draw(list(dict.fromkeys(programs)), str(case)))


def _make_op(name: str, dims: tuple[int, ...] | None, pad_value: float | None) -> ops.Op:
    from tensor_conformance import ops

    if name == "clone":
        if dims is not None:
            raise ValueError("clone takes no --dims")
        return ops.Clone()
    if dims is None:
        raise ValueError(f"{name} needs --dims")
    if name == "permute":
        return ops.Permute(dims, pad_value)
    if len(dims) != 2:
        raise ValueError(f"transpose needs two --dims, not {len(dims)}")
    return ops.Transpose(*dims)


def _sum(programs: list[Cost]) -> dict[str, Any]:
    longest = max(programs, key=lambda program: program.duration_ns, default=None)
    return {
        "duration_ns": sum(program.duration_ns for program in programs),
        "traffic": {field: sum(getattr(program, field) for program in programs) for field in _TRAFFIC},
        "bottleneck": longest._verdict if longest else "none: there is no work",
        "caveats": list(dict.fromkeys(caveat for program in programs for caveat in program.caveats)),
        "programs": [asdict(program) for program in programs],
    }


def _print(report: dict[str, Any], programs: list[Cost]) -> None:
    from tensor_conformance.backends.tile._cost.picture import busiest

    traffic, duration = report["traffic"], report["duration_ns"]
    rate = (traffic["bytes_read"] + traffic["bytes_written"]) / duration if duration else 0
    click.echo(f"duration    {duration / 1000:,.1f} us (simulated)")
    click.echo(f"reads       {traffic['reads']:,} transfers, {traffic['bytes_read']:,} bytes")
    click.echo(f"writes      {traffic['writes']:,} transfers, {traffic['bytes_written']:,} bytes")
    click.echo(f"rate        {rate:,.1f} GB/s, reads plus writes")
    click.echo(f"bottleneck  {report['bottleneck']}")
    for caveat in report["caveats"]:
        click.echo(f"caveat      {caveat}")
    for program in programs:
        click.echo(f"\n{program.program}: {program.duration_ns / 1000:,.1f} us on {program.cores} cores")
        for name, share in busiest(program):
            click.echo(f"  {'#' * round(share * _BAR_WIDTH):.<{_BAR_WIDTH}} {share:4.0%}  {name}")
