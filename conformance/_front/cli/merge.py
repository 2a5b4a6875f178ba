"""`conformance merge`."""

from pathlib import Path
from typing import Any

import click

from tensor_conformance._front.cli.options import given, run_options
from tensor_conformance._front.cli.run import remove_earlier_reports
from tensor_conformance._run.options import FLAGS, REPORTS


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="REPORT...")
@run_options(without=FLAGS.keys() - {"min_coverage", *REPORTS})
def merge(paths: tuple[Path, ...], **options: Any) -> None:
    """Give one verdict and one report from the JSON reports of all the shards of a run."""
    remove_earlier_reports(options, None, inputs=paths)

    from tensor_conformance._front.cli.conclusion import conclude
    from tensor_conformance._report.merging import Merger
    from tensor_conformance._report.shards import read_shards

    merger = Merger(read_shards(paths), given(options))
    raise SystemExit(conclude(merger, merger.finish()))
