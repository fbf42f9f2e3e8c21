"""Run Pythia 8 and Delphes for one seed."""

import os
import shutil
import subprocess
from pathlib import Path

import click
import uproot
from processes import Sample

CHANGES = Path(__file__).with_name("changes.tcl")
ALLOWED_FAILURES = 10  # events that Pythia may give up on before it stops
SEED_LIMIT = 100_000_000  # a seed's next attempt adds this; Pythia takes up to nine times as much
ATTEMPTS = 5


def pythia_card(sample: Sample, seed: int, random_seed: int) -> str:
    settings = [
        f"Main:numberOfEvents = {sample.events_per_seed}",
        f"Main:timesAllowErrors = {ALLOWED_FAILURES}",
        "Random:setSeed = on",
        f"Random:seed = {random_seed}",
        *sample.settings(seed),
    ]
    return "\n".join(settings) + "\n"


def find_delphes() -> Path:
    """The conda environment that holds the ``DelphesPythia8`` on the PATH."""
    program = shutil.which("DelphesPythia8")
    if program is None:
        raise click.ClickException(
            "DelphesPythia8 is not on the PATH. Install it with `micromamba create -p DIR "
            "-c conda-forge delphes=3.5.1`, then add DIR/bin to the end of the PATH."
        )
    return Path(program).resolve().parents[1]


def generate(delphes: Path, sample: Sample, seed: int, scratch: Path) -> Path:
    """Simulate one seed in the empty folder ``scratch``, and return Delphes's output file."""
    card = (delphes / "cards" / "delphes_card_ATLAS.tcl").read_text() + "\n" + CHANGES.read_text()
    output = scratch / "delphes.root"
    for random_seed in range(seed, ATTEMPTS * SEED_LIMIT, SEED_LIMIT):
        (scratch / "card.tcl").write_text(f"{card}\nset RandomSeed {random_seed}\n")
        (scratch / "pythia.cmnd").write_text(pythia_card(sample, seed, random_seed))
        output.unlink(missing_ok=True)
        run = subprocess.run(
            [delphes / "bin" / "DelphesPythia8", "card.tcl", "pythia.cmnd", output.name],
            cwd=scratch,
            env=os.environ | {"PYTHIA8DATA": str(delphes / "share" / "Pythia8" / "xmldoc")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        # A rare event crashes Delphes's calorimeter, and would again with the same random numbers.
        if "segmentation violation" not in run.stdout:
            break
    # Delphes also exits with 0 when it is interrupted or Pythia stops early.
    if run.returncode or _entries(output) < max(1, sample.events_per_seed - ALLOWED_FAILURES):
        log = "\n".join(run.stdout.splitlines()[-20:])
        raise click.ClickException(f"Seed {seed} did not finish. Delphes's log ends:\n{log}")
    return output


def _entries(path: Path) -> int:
    with uproot.open(path) as file:
        return file["Delphes"].num_entries
