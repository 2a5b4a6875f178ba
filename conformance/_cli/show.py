"""`conformance show`."""

import json
from pathlib import Path

import click

from tensor_conformance._errors import BadInput

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("path", required=False, type=click.Path(path_type=Path))
@click.option("--case", metavar="JSON", help="One entry of a case file, in place of PATH.")
@click.option("--entry", type=click.IntRange(min=1), metavar="N", help="Only the Nth entry, counting from 1.")
@click.option("--npz", type=_FILE, metavar="FILE", help="Export the entry's input and expected bytes.")
@click.option("--script", type=_FILE, metavar="FILE", help="Export a standalone numpy script for a bug report.")
@click.option("--schema", is_flag=True, help="Print the JSON Schema of case files instead.")
def show(
    path: Path | None, case: str | None, entry: int | None, npz: Path | None, script: Path | None, schema: bool
) -> None:
    """Explain the cases of a file, and export one for a bug report."""
    from tensor_conformance._files import export
    from tensor_conformance._files.case_reader import read_line, read_paths
    from tensor_conformance._files.case_schema import json_schema
    from tensor_conformance._files.writing import write_atomically
    from tensor_conformance._report.case_text import explained
    from tensor_conformance._report.wording import printable
    from tensor_conformance._suite.options import Options
    from tensor_conformance._suite.sizes import require_within

    if schema:
        click.echo(json.dumps(json_schema(), indent=1))
        return
    if (path is None) == (case is None):
        raise click.UsageError("give either PATH or --case")
    entries = read_paths([path]) if path else [read_line(case or "", "--case", "case")]
    if (entry or 1) > len(entries):
        raise BadInput(f"{path or '--case'} has no entry {entry or 1}; it has {len(entries)}")
    if (npz or script) and not entry and len(entries) > 1:
        raise BadInput(f"{path} has {len(entries)} entries; choose the one to export with --entry")
    chosen = entries[entry - 1 : entry] if entry else entries
    for one in chosen:
        require_within(Options(), one.origin, one.example())
    click.echo(printable("\n\n".join("\n".join(explained(one)) for one in chosen)))
    for file, content in (npz, export.to_npz), (script, export.to_script):
        if file:
            write_atomically(file, content(chosen[0]))
            click.echo(f"wrote {file}")
