"""Simulate events with one lepton or two with Pythia 8 and Delphes; see docs/simulate.md."""

import json
import math
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click
import numpy as np
from convert import EVENTS_PER_SEED_LIMIT, convert, read_delphes, write
from generate import SEED_LIMIT, find_delphes, generate
from processes import DECAYS, PROCESSES, Sample
from tqdm import tqdm

from monster_hep.atomic import atomic_path

GEV = click.FloatRange(min=0)


def gev_range(text: str) -> tuple[float, float]:
    """One value, or LOW:HIGH."""
    low, _, high = text.partition(":")
    ends = float(low), float(high or low)
    if not (0 < ends[0] <= ends[1] or ends == (0, 0)):
        raise ValueError("give a value, or LOW:HIGH with 0 < LOW < HIGH")
    return ends


def seed_path(output: Path, seed: int) -> Path:
    return output / f"seed_{seed}.root"


def claim_folder(output: Path, sample: Sample) -> None:
    """Record the settings, so that a rerun cannot mix two samples in one folder."""
    record = output / "settings.json"
    if not record.exists():
        with atomic_path(record) as partial_record:
            partial_record.write_text(json.dumps(asdict(sample), indent=2) + "\n")
    elif (recorded := json.loads(record.read_text())) != json.loads(json.dumps(asdict(sample))):
        raise click.ClickException(
            f"{output} holds a sample with other settings ({recorded}). "
            "Repeat those to continue it, or choose another folder."
        )


def simulate_seed(delphes: Path, sample: Sample, output: Path, seed: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        events = read_delphes(generate(delphes, sample, seed, Path(scratch)))
    branches = convert(
        events, seed, halve_second_ws=sample.decays == "natural", count=sample.leptons
    )
    branches["GenScale"] = np.full(len(branches["event"]), sample.label_of(seed), np.float32)
    write(branches, seed_path(output, seed))


@click.command(context_settings={"show_default": True})
@click.argument("output", type=click.Path(file_okay=False, path_type=Path))
@click.option("--process", type=click.Choice(list(PROCESSES)), default="ttbar")
@click.option(
    "--decays",
    type=click.Choice(list(DECAYS)),
    default="prompt",
    help="Of the Ws: one to e or mu; all in their natural shares; one to a tau; both to leptons. "
    "The pairs keep events with two leptons: both from a W, or one through a tau.",
)
@click.option(
    "--events",
    type=click.IntRange(min=1),
    required=True,
    help="Events to generate, rounded up to whole seeds. About half have exactly one lepton.",
)
@click.option("--events-per-seed", type=click.IntRange(1, EVENTS_PER_SEED_LIMIT), default=2000)
@click.option(
    "--first-seed",
    type=click.IntRange(1, SEED_LIMIT // 2),
    default=10_000,
    help="Seeds count up from here. Give each sample its own: they make the event numbers.",
)
@click.option("--top-mass", type=GEV, default=173.0, help="In GeV, like all that follow.")
@click.option(
    "--top-mass-spread",
    type=GEV,
    default=0.0,
    help="Spread the top mass evenly over this much either way, one value a seed.",
)
@click.option(
    "--min-pt",
    type=gev_range,
    default="0",
    metavar="GEV[:GEV]",
    help="Least pT of the hard scattering. A range is covered evenly in its logarithm.",
)
@click.option(
    "--resonance-mass",
    "--zprime-mass",
    type=gev_range,
    default="1500",
    metavar="GEV[:GEV]",
    help="Of the Z' or W', likewise.",
)
@click.option("--workers", type=click.IntRange(min=1), default=1, help="Seeds to run at once.")
def main(output: Path, events: int, first_seed: int, workers: int, **settings: object) -> None:
    """Write one ROOT file a seed into the folder OUTPUT. A rerun makes only the missing ones."""
    sample = Sample(**settings)
    delphes = find_delphes()
    claim_folder(output, sample)
    seeds = range(first_seed, first_seed + math.ceil(events / sample.events_per_seed))
    missing = [seed for seed in seeds if not seed_path(output, seed).exists()]
    with ThreadPoolExecutor(workers) as pool:  # threads suffice: each waits on its own Delphes
        finished = pool.map(partial(simulate_seed, delphes, sample, output), missing)
        list(tqdm(finished, total=len(seeds), initial=len(seeds) - len(missing), unit="seed"))
    click.echo(f"Seeds {seeds[0]} to {seeds[-1]} are in {output}")


if __name__ == "__main__":
    main()
