"""``monster-hep apply``."""

from typing import Any

import click

from monster_hep.cli.options import event_options

_POSITIVE: dict[str, Any] = {"type": click.IntRange(min=1), "metavar": "N", "show_default": True}
_ENTRY: dict[str, Any] = {"type": click.IntRange(min=0), "metavar": "N"}


@click.command("apply")
@click.argument("inputs", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUT",
    help="A .root or .parquet file for all rows, or a folder for one file per input.",
)
@event_options
@click.option("--model", default="default", metavar="M", help="default, paper or a model file.")
@click.option("--estimator", metavar="NAME", help="The point estimate.  [default: the model's]")
@click.option("--device", default="cpu", show_default=True, help="cpu or cuda.")
@click.option("--threads", default=1, help="Threads for the network, per worker.", **_POSITIVE)
@click.option("--workers", default=1, help="Local processes.", **_POSITIVE)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@click.option("--entry-start", default=0, help="The first entry of each input.", **_ENTRY)
@click.option("--entry-stop", help="The entry of each input to stop before.", **_ENTRY)
@click.option("--chunk-size", default=100_000, help="Entries reconstructed at once.", **_POSITIVE)
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["root", "parquet"], case_sensitive=False),
    help="The format of a folder's files.  [default: root]",
)
def command(model: str, estimator: str | None, device: str, threads: int, **options: Any) -> None:
    """Write the neutrino of every entry of INPUTS: files, globs or filesets in JSON."""
    from monster_hep.applying.run import apply
    from monster_hep.reconstructor import NeutrinoReconstructor

    reco = NeutrinoReconstructor(model, estimator=estimator, device=device, threads=threads)
    click.echo(apply(reco=reco, progress=True, **options))
