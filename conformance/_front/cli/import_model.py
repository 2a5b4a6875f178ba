"""`conformance import`."""

from pathlib import Path

import click

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.text import one_line
from tensor_conformance._formats.writing import require_writable
from tensor_conformance._run.options import Options

_LARGEST_EXTENT = 1 << 62  # both formats count in 64 bits


@click.command("import")
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "--to",
    "folder",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to add the cases to, such as your corpus.",
)
@click.option("--dim", "dims", multiple=True, metavar="NAME=N", help="The size of a symbolic dim. Repeat it for more.")
@click.option(
    "--size-limit",
    type=click.IntRange(min=1),
    default=Options.size_limit,
    metavar="N",
    help="Leave out nodes past this many elements, which a run would refuse.",
)
@click.option("--verbose", "-v", is_flag=True, help="List each node, with its file or why it is left out.")
def import_model(model: Path, folder: Path, dims: tuple[str, ...], size_limit: int, verbose: bool) -> None:
    """Write a case file for each distinct data-movement node of a MODEL.

    It is an ONNX file, or a program that `torch.export.save` wrote.
    """
    sizes = _sizes(dims)
    require_writable(folder, folder=True)

    from tensor_conformance._tools.models.importing import Import

    imported = Import(model, sizes, size_limit)
    imported.write(folder)
    for line in *(imported.listing() if verbose else ()), *imported.summary(folder):
        click.echo(one_line(line))
    if not imported.cases:
        raise BadInput(f"no node of {model} gives a case")


def _sizes(dims: tuple[str, ...]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for text in dims:
        name, _, digits = (part.strip() for part in text.rpartition("="))
        if not name or "=" in name or not digits.isdecimal() or float(digits) > _LARGEST_EXTENT:
            raise BadInput(f"--dim {text}: write one name and its size, as in --dim batch=1 --dim sequence=128")
        if sizes.setdefault(name, int(digits)) != int(digits):
            raise BadInput(f"--dim {name} is given two sizes; import the model once for each")
    return sizes
