"""`conformance show`."""

import json
from pathlib import Path

import click

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._formats.outputs import ARRAYS, SCRIPT, require_replaceable
from tensor_conformance._front.cli.options import backend_option

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("path", required=False, type=click.Path(path_type=Path))
@backend_option
@click.option("--case", metavar="JSON", help="One entry of a case file, in place of PATH.")
@click.option("--entry", type=click.IntRange(min=1), metavar="N", help="Only the Nth entry, counting from 1.")
@click.option("--npz", type=_FILE, metavar="FILE", help="Export the entry's input and expected bytes.")
@click.option("--script", type=_FILE, metavar="FILE", help="Export a standalone numpy script for a bug report.")
@click.option("--schema", is_flag=True, help="Print the JSON Schema of case files instead.")
def show(
    path: Path | None,
    backend_names: tuple[str, ...],
    case: str | None,
    entry: int | None,
    npz: Path | None,
    script: Path | None,
    schema: bool,
) -> None:
    """Explain the cases of a file, and export one for a bug report.

    Name a backend to open cases of its own ops and layouts. No device is opened.
    """
    from tensor_conformance._basics.text import printable
    from tensor_conformance._formats.case_reader import stored_in, stored_line
    from tensor_conformance._formats.case_schema import json_schema
    from tensor_conformance._formats.export import to_npz
    from tensor_conformance._formats.writing import write_atomically
    from tensor_conformance._model.vocabulary import Vocabulary
    from tensor_conformance._report.case_text import explained
    from tensor_conformance._report.scripts.blank import to_script
    from tensor_conformance._run.options import Options
    from tensor_conformance._run.request import make_request, require_within

    require_replaceable(npz, ARRAYS)
    require_replaceable(script, SCRIPT)
    if npz and script and npz.resolve() == script.resolve():
        raise BadInput(f"{npz} is named for both exports, and one would overwrite the other")
    request = make_request({}, Path.cwd(), replay=[])
    request = request.with_backends(backend_names) if backend_names else request
    if obstacle := next(filter(None, (agenda.obstacle for agenda in request.agendas)), None):
        raise BadInput(str(obstacle))
    if schema:
        own = tuple(cls for agenda in request.agendas for cls in agenda.vocabulary.own)
        click.echo(json.dumps(json_schema(Vocabulary(own)), indent=1))
        return
    if (path is None) == (case is None):
        raise click.UsageError("give either PATH or --case")
    stored = stored_in([path]) if path else [stored_line(case or "", "--case", "case")]
    entries = list(map(request.parse, stored))
    if (entry or 1) > len(entries):
        raise BadInput(f"{path or '--case'} has no entry {entry or 1}; it has {len(entries)}")
    if (npz or script) and not entry and len(entries) > 1:
        raise BadInput(f"{path} has {len(entries)} entries; choose the one to export with --entry")
    chosen = entries[entry - 1 : entry] if entry else entries
    for one in chosen:
        require_within(Options(), one.origin, one.example(), is_run=False)
    click.echo(printable("\n\n".join("\n".join(explained(one)) for one in chosen)))
    for file, content in (npz, to_npz), (script, to_script):
        if file:
            write_atomically(file, content(chosen[0]))
            click.echo(f"wrote {file}")
