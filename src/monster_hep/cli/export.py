"""``monster-hep export``."""

from pathlib import Path

import click


@click.command()
@click.argument("model", default="default")
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--estimator", help="on_shell, unconstrained or component.  [default: the model's]")
@click.option("--fold", type=int, help="Which fold of a model that has several.")
def command(model: str, output: Path, estimator: str | None, fold: int | None) -> None:
    """Write MODEL as an ONNX graph: four-vectors in, neutrino out."""
    from monster_hep.exporting import export

    description = export(model, output, estimator=estimator, fold=fold)
    click.echo(f"Wrote {output}")
    for name, value in description.items():
        click.echo(f"  {name}: {', '.join(value) if isinstance(value, list) else value}")
