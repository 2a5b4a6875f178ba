"""`conformance merge`."""

from pathlib import Path
from typing import Any

import click

from tensor_conformance._cli.options import given, run_options
from tensor_conformance._cli.run import remove_earlier_reports
from tensor_conformance._suite.options import FLAGS, REPORTS


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="REPORT...")
@run_options(without=FLAGS.keys() - {"min_coverage", *REPORTS})
def merge(paths: tuple[Path, ...], **options: Any) -> None:
    """Give one verdict and one report from the JSON reports of all the shards of a run."""
    remove_earlier_reports(options, None, inputs=paths)

    from rich.console import Console

    from tensor_conformance._report.merging import Merger
    from tensor_conformance._report.shards import read_shards
    from tensor_conformance._report.terminal import print_report

    report = Merger(read_shards(paths), given(options)).finish()
    print_report(Console(), report)
    raise SystemExit(report["status"])
