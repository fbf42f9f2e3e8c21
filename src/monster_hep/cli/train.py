"""``monster-hep train``."""

from pathlib import Path
from typing import Any

import click

from monster_hep.cli.options import Command, read_options
from monster_hep.io.options import ReadOptions

_SETTINGS: dict[str, tuple[Any, str]] = {
    "epochs": (int, "Passes over the training events."),
    "batch-size": (int, "Events in a step."),
    "learning-rate": (float, "The peak of the warm-up and cosine schedule."),
    "warmup": (float, "The share of the steps that leads to the peak."),
    "weight-decay": (float, "AdamW's, on weight matrices alone."),
    "beta1": (float, "AdamW's decay rate of the first moment."),
    "beta2": (float, "AdamW's decay rate of the second moment."),
    "clip": (float, "The largest norm of the gradient."),
    "validation-fraction": (float, "The share of events that chooses the checkpoint."),
    "keep-best": (click.Choice(["p68", "loss"]), "The validation figure that chooses it."),
    "seed": (int, "Of the first weights, the order of events and the variations."),
    "folds": (int, "Train so many networks, each without the events of one remainder."),
    "components": (int, "K, the number of Gaussians."),
    "width": (int, "Of the layers that see the whole event."),
    "layers": (int, "How many of those there are."),
    "heads": (int, "Attention heads."),
    "jet-width": (int, "Of the default network's layers that see each jet."),
    "dropout": (float, "In the paper's network."),
    "jet-min-pt": (float, "The model's jet threshold, in GeV."),
    "jet-max-eta": (float, "The model's jet acceptance."),
}


def _settings(command: Command) -> Command:
    for name, (kind, text) in reversed(_SETTINGS.items()):
        command = click.option(f"--{name}", type=kind, help=text)(command)
    return command


@click.command()
@click.argument("inputs", nargs=-1, required=True)
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path))
@read_options
@click.option("--architecture", type=click.Choice(["default", "paper"]))
@click.option("--init", metavar="MODEL", help="Fine-tune this model: default, paper or a path.")
@_settings
@click.option("--vary-met/--no-vary-met", default=None, help="Learn met_resolution as an input.")
@click.option("--harden/--no-harden", default=None, help="Vary the detector, to serve others.")
@click.option("--device", default="cpu", show_default=True, help="cpu, cuda or cuda:N.")
@click.option("--threads", type=click.IntRange(min=1), default=1, show_default=True)
def command(inputs: tuple[str, ...], output: Path, read: ReadOptions, **options: Any) -> None:
    """Train a model on the simulated events in INPUTS. Run it again to resume.

    Settings left out are those of the architecture's own recipe.
    """
    from monster_hep.training.run import train

    given = {name: value for name, value in options.items() if value is not None}
    info = train(inputs, output, read=read, progress=True, **given)
    click.echo(f"Wrote {output}, trained on {info.provenance['events']:,} events")
    for result in info.provenance["validation"]:
        click.echo(
            f"  validation P68 {result['p68']:.1f} GeV and P95 {result['p95']:.0f} GeV, "
            f"on {result['validation_events']:,} events, after epoch {result['epoch']}"
        )
