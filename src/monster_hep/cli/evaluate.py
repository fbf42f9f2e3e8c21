"""``monster-hep evaluate``."""

import glob
from pathlib import Path

import click

from monster_hep.cli.options import read_options
from monster_hep.errors import InputError
from monster_hep.io.options import ReadOptions


@click.command("evaluate")
@click.argument("inputs", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="OUT",
    help="A .html file for the report or a .json file for the figures; may be repeated.",
)
@read_options
@click.option(
    "--model",
    "models",
    multiple=True,
    default=("default", "paper"),
    metavar="M",
    help="default, paper or a model file; may be repeated.  [default: default and paper]",
)
@click.option(
    "--estimator",
    "estimators",
    multiple=True,
    metavar="NAME",
    help="The point estimate; may be repeated.  [default: each model's]",
)
def command(
    inputs: tuple[str, ...],
    outputs: tuple[Path, ...],
    read: ReadOptions,
    models: tuple[str, ...],
    estimators: tuple[str, ...],
) -> None:
    """Compare models and the W-mass baseline with the truth in INPUTS."""
    from monster_hep.evaluation.run import Evaluation, evaluate
    from monster_hep.reconstructor import NeutrinoReconstructor

    writers = {".html": Evaluation.write_html, ".json": Evaluation.write_json}
    matches = [match for name in inputs for match in glob.glob(name, recursive=True)]  # noqa: PTH207
    sources = [Path(name) for name in (*inputs, *matches, *models) if Path(name).exists()]
    for output in outputs:
        if output.suffix.lower() not in writers:
            raise InputError(f"{output} must end in .html (the report) or .json (the figures)")
        if output.exists() and any(map(output.samefile, sources)):
            raise InputError(f"{output} is also an input: choose another name for the output")
    recos = {
        f"{model} ({estimator})" if estimator else model: NeutrinoReconstructor(
            model, estimator=estimator
        )
        for model in models
        for estimator in estimators or [None]
    }
    evaluation = evaluate(inputs, read=read, models=recos, progress=True)
    click.echo(evaluation)
    for output in outputs:
        writers[output.suffix.lower()](evaluation, output)
        click.echo(f"Wrote {output}")
