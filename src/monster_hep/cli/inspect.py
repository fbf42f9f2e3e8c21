"""``monster-hep inspect``."""

import click

from monster_hep.cli.options import read_options
from monster_hep.io.options import ReadOptions


@click.command("inspect")
@click.argument("file")
@read_options
def command(file: str, read: ReadOptions) -> None:
    """Show a file's layout, choices, yield and truth, and how to run on it."""
    from monster_hep.inspection.report import inspect

    click.echo(inspect(file, read=read))
