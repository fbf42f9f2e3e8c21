"""Run Pythia 8 and Delphes for one seed."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import click
import uproot

CHANGES = Path(__file__).with_name("changes.tcl")
ALLOWED_FAILURES = 10  # events that Pythia may give up on before it stops
SEED_LIMIT = 100_000_000  # a seed's next attempt adds this; Pythia takes up to nine times as much
ATTEMPTS = 5
GOLDEN_RATIO = (1 + 5**0.5) / 2

PROCESSES = {
    "ttbar": ["Top:gg2ttbar = on", "Top:qqbar2ttbar = on"],
    "zprime": [
        "NewGaugeBoson:ffbar2gmZZprime = on",
        "Zprime:gmZmode = 3",  # no interference with the photon and the Z
        "32:onMode = off",
        "32:onIfAny = 6",
    ],
    "wjets": [
        "WeakBosonAndParton:qqbar2Wg = on",
        "WeakBosonAndParton:qg2Wq = on",
        "SpaceShower:pTmaxMatch = 2",  # the shower makes every further jet, so leave it no limit
    ],
}


@dataclass(frozen=True)
class Sample:
    """Everything but the seed that decides what a file holds. Masses and momenta are in GeV."""

    process: str
    events_per_seed: int
    top_mass: float
    top_mass_spread: float
    min_pt: float
    zprime_mass: float

    @property
    def has_tops(self) -> bool:
        return self.process != "wjets"

    def top_mass_of(self, seed: int) -> float:
        """Steps of the golden ratio cover the range evenly, wherever a run is stopped."""
        return self.top_mass + self.top_mass_spread * (2 * (seed * GOLDEN_RATIO % 1) - 1)


def pythia_card(sample: Sample, seed: int, random_seed: int) -> str:
    """The generator's settings. With tops, the lepton is positive for even seeds."""
    if sample.has_tops:
        leptonic, hadronic = ("Neg", "Pos") if seed % 2 else ("Pos", "Neg")
        w_decays = [f"24:on{leptonic}IfAny = 11 13", f"24:on{hadronic}IfAny = 1 2 3 4 5"]
    else:
        w_decays = ["24:onIfAny = 11 13"]
    settings = [
        f"Main:numberOfEvents = {sample.events_per_seed}",
        f"Main:timesAllowErrors = {ALLOWED_FAILURES}",
        "Random:setSeed = on",
        f"Random:seed = {random_seed}",
        "Beams:eCM = 13000",
        *PROCESSES[sample.process],
        f"PhaseSpace:pTHatMin = {sample.min_pt}",
        f"6:m0 = {sample.top_mass_of(seed):.3f}",
        f"32:m0 = {sample.zprime_mass}",
        "24:m0 = 80.38",
        "24:onMode = off",
        *w_decays,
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
