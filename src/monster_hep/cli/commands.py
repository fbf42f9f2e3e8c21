"""The commands. Each calls the public function of its name, and prints what that returns."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

import monster_hep as mh
from monster_hep.cli.options import Command, Group, only

Options = dict[str, Any]
T = TypeVar("T", bound=Callable[..., Any])

READ = Group("ReadOptions")
_inputs = click.argument("inputs", nargs=-1, required=True)


def _output(text: str) -> Callable[[T], T]:
    return click.option("-o", "--output", required=True, multiple=True, callback=only, help=text)


@click.command(cls=Command, groups=[READ, Group("inspect", ("read",))])
@click.argument("file")
def inspect(read: Options, options: Options, file: str) -> None:
    """Show a file's layout, choices, yield and truth, and how to run on it."""
    click.echo(mh.inspect(file, read=mh.ReadOptions(**read), **options))


@click.command(
    cls=Command,
    groups=[
        Group("ReadOptions", ("truth", "weight", "extras")),
        Group("NeutrinoReconstructor"),
        Group("apply", ("read", "reco", "progress")),
    ],
)
@_inputs
@_output("A .root or .parquet file for all rows, or a folder for one file per input.")
def apply(read: Options, model: Options, options: Options, inputs: list[str], output: str) -> None:
    """Write the reconstruction of every entry of INPUTS: files, globs or filesets in JSON."""
    options |= {"read": mh.ReadOptions(**read), "reco": mh.NeutrinoReconstructor(**model)}
    click.echo(mh.apply(inputs, output, progress=True, **options))


@click.command(cls=Command, groups=[READ])
@_inputs
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    help="A .html file for the report or a .json file for the figures. May be repeated.",
)
@click.option(
    "--model",
    "models",
    multiple=True,
    default=("default", "paper"),
    help="A model's name or file. May be repeated.  [default: default and paper]",
)
@click.option(
    "--estimator",
    "estimators",
    multiple=True,
    help="The point estimate. May be repeated.  [default: each model's]",
)
def evaluate(
    read: Options, inputs: list[str], outputs: list[Any], models: list[str], estimators: list[str]
) -> None:
    """Compare models and their classical baselines with the truth in INPUTS."""
    from monster_hep.evaluation.run import report_path

    outputs = list(map(report_path, outputs))
    recos = {
        f"{model} ({name})" if name else model: mh.NeutrinoReconstructor(
            model, estimator=name or None
        )
        for model in models
        for name in estimators or [""]
    }
    evaluation = mh.evaluate(inputs, read=mh.ReadOptions(**read), models=recos, progress=True)
    click.echo(evaluation)
    for output in outputs:
        (evaluation.write_json if output.suffix.lower() == ".json" else evaluation.write_html)(
            output
        )
        click.echo(f"Wrote {output}")


@click.command(cls=Command, groups=[READ, Group("train", ("read", "progress"), defaults=False)])
@_inputs
@_output("The model file to write.")
def train(read: Options, options: Options, inputs: list[str], output: str) -> None:
    """Train a model on the simulated events in INPUTS. Run it again to resume.

    Settings left out are those of the architecture's own recipe.
    """
    info = mh.train(inputs, output, read=mh.ReadOptions(**read), progress=True, **options)
    click.echo(f"Wrote {output}, trained on {info.provenance['events']:,} events")
    for result in info.provenance["validation"]:
        click.echo(
            f"  validation P68 {result['p68']:.1f} GeV and P95 {result['p95']:.0f} GeV, "
            f"on {result['validation_events']:,} events, after epoch {result['epoch']}"
        )
    click.echo(f"  top mass: {info.describe_top_mass()}")


@click.command(cls=Command, groups=[Group("export")])
@click.argument("model", default="default")
@_output("The ONNX file to write.")
def export(options: Options, model: str, output: str) -> None:
    """Write MODEL as an ONNX graph: four-vectors in, the answer out."""
    description = mh.export(model, output, **options)
    click.echo(f"Wrote {output}")
    for name, value in description.items():
        click.echo(f"  {name}: {', '.join(value) if isinstance(value, list) else value}")
