"""The studies' command: ``train`` fits the networks, and ``measure`` makes tables and plots."""

from importlib import import_module
from pathlib import Path
from typing import Any

import click
import torch

from benchmarks.nu2flows import Nu2Flows
from benchmarks.studies import MET_RESOLUTION
from benchmarks.studies.ablations import SIGNATURE
from benchmarks.studies.plan import GROUPS, plan
from benchmarks.studies.results import Results
from benchmarks.studies.train import train
from monster_hep.analysis.streaming import iterate_events
from monster_hep.cli.options import Command, Group
from monster_hep.errors import MonsterError
from monster_hep.io.options import ReadOptions
from monster_hep.model.info import JetCuts
from monster_hep.model.recipe import Recipe
from monster_hep.model.signature import DILEPTON, LEPTON_JETS
from monster_hep.physics.kinematics import TOP_MASS
from monster_hep.training.data import collect, split
from monster_hep.training.trainer import Trainer

# Each study's module, imported on use so that the training stage needs no plotting libraries.
STUDIES = {
    "table": "headline",
    **dict.fromkeys(("lbfgs", "draws", "choice"), "estimators"),
    **dict.fromkeys(("scan", "seeds", "ablation", "peers", "curve"), "scans"),
    **dict.fromkeys(("calibration", "robustness", "steadiness", "jet_counts"), "detector"),
    **{name: name for name in ("public", "processes", "sculpting", "dilepton")},
    **dict.fromkeys(
        ("lepton_jets", "chi_square", "resonances", "top_peaks", "top_public"), "lepton_jets"
    ),
}
FOLDER = click.Path(file_okay=False, path_type=Path)
COUNT = {"type": click.IntRange(min=1), "metavar": "N"}


def _for_simulation(read: dict[str, Any]) -> ReadOptions:
    return ReadOptions(**{"truth": "auto", "met_resolution": MET_RESOLUTION} | read)


@click.group(context_settings={"show_default": True})
def main() -> None:
    """Reproduce the paper's studies and the default model's."""


@main.command("train", cls=Command, groups=[Group("ReadOptions")])
@click.argument("inputs", nargs=-1, required=True)
@click.option("-o", "--output", required=True, type=FOLDER, help="Runs found here are kept.")
@click.option("--only", multiple=True, type=click.Choice(GROUPS), help="Train just these groups.")
@click.option("--epochs", default=100, help="Of every run outside the scan over K.", **COUNT)
@click.option("--seeds", default=10, help="Of the paper's network and of nu-Flows.", **COUNT)
@click.option("--scan-epochs", default=100, help="Of the scan over K.", **COUNT)
@click.option("--scan-seeds", default=10, help="For each K.", **COUNT)
@click.option("--batch-size", default=128, help="Of the paper's network and nu-Flows.", **COUNT)
@click.option("--device", default="cpu", help="cpu or cuda.")
@click.option("--parallel", default=1, help="Runs that share a GPU; 16 at most pay.", **COUNT)
def train_command(
    read: dict[str, Any],
    inputs: tuple[str, ...],
    output: Path,
    only: tuple[str, ...],
    device: str,
    parallel: int,
    **protocol: int,
) -> None:
    """Train on INPUTS. The defaults are the paper's full protocol."""
    chunks = iterate_events(inputs, _for_simulation(read))
    examples, *_ = collect(chunks, SIGNATURE, JetCuts())
    runs = [run for run in plan(**protocol) if run.group in (only or GROUPS)]
    if failed := train(runs, examples, Results(output), device=device, parallel=parallel):
        raise click.ClickException(f"these runs failed: {'; '.join(failed)}")


@main.command("spanet", cls=Command, groups=[Group("ReadOptions")])
@click.argument("inputs", nargs=-1, required=True)
@click.option("-o", "--output", required=True, type=FOLDER, help="The folder of trained runs.")
@click.option("--minutes", default=90.0, help="Of one core's time.")
def spanet_command(
    read: dict[str, Any], inputs: tuple[str, ...], output: Path, minutes: float
) -> None:
    """Train SPANet on the lepton+jets events of INPUTS that have four jets and a tag."""
    from benchmarks.spanet_peer import Spanet

    torch.set_num_threads(1)
    chunks = iterate_events(
        inputs, _for_simulation({"min_jets": 4, "min_btags": 1} | read), LEPTON_JETS
    )
    halves = split(collect(chunks, LEPTON_JETS, JetCuts())[0], 0.1)
    training, validation = (half.map(torch.Tensor.numpy) for half in halves)
    validation = validation.take(validation.named_slots()["btag"].sum(0) >= 2)
    Spanet(output / "spanet", training).fit(validation, minutes)


@main.command("nu2flows", cls=Command, groups=[Group("ReadOptions")])
@click.argument("inputs", nargs=-1, required=True)
@click.option("-o", "--output", required=True, type=FOLDER, help="The folder of trained runs.")
@click.option("--epochs", default=40, **COUNT)
def nu2flows_command(
    read: dict[str, Any], inputs: tuple[str, ...], output: Path, epochs: int
) -> None:
    """Train nu2-Flows on the dilepton events of INPUTS."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    examples, *_ = collect(
        iterate_events(inputs, _for_simulation(read), DILEPTON), DILEPTON, JetCuts()
    )
    recipe = Recipe(
        epochs=epochs, batch_size=512, learning_rate=3e-3, warmup=0.03, keep_best="loss"
    )
    trainer = Trainer(Nu2Flows(), *split(examples, 0.1), recipe)
    for figures in trainer.epochs():
        click.echo(f"validation log density {-figures['loss']:.3f}")
    record = {"name": "nu2flows", "group": "nu2flows", "history": trainer.history}
    output.mkdir(parents=True, exist_ok=True)
    Results(output).add(record, {"kept": trainer.network})


@main.command("measure", cls=Command, groups=[Group("ReadOptions")])
@click.argument("studies", nargs=-1, type=click.Choice(list(STUDIES)))
@click.option("--test", multiple=True, required=True, help="A test file; may be repeated.")
@click.option("-o", "--output", required=True, type=FOLDER, help="For tables and plots.")
@click.option("--model", default="default", help="The model under study.")
@click.option("--paper", default="paper", help="The model that stands for the paper's network.")
@click.option("--trained", type=FOLDER, help="The output of train.")
@click.option("--public", type=FOLDER, help="The public files.")
@click.option("--samples", type=FOLDER, help="With a file or folder NAME_test of each process.")
@click.option("--validation", is_flag=True, help="Use the held-out events of training files.")
@click.option("--max-events", help="Use only the first selected events of each input.", **COUNT)
@click.option("--slow-events", default=4000, help="Test events for each seed.", **COUNT)
def measure_command(read: dict[str, Any], studies: tuple[str, ...], **options: Any) -> None:
    """Run STUDIES, or all of them, on one core."""
    from benchmarks.studies.bench import Bench

    torch.set_num_threads(1)
    bench, failed = Bench(read=_for_simulation({"top_mass": TOP_MASS} | read), **options), []
    for name in studies or STUDIES:
        try:
            getattr(import_module(f"benchmarks.studies.{STUDIES[name]}"), name)(bench)
        except MonsterError as error:
            failed.append(f"{name}: {error}")
    if failed:
        raise click.ClickException("\n".join(["some studies did not run", *failed]))


if __name__ == "__main__":
    main()
