"""The default model on other people's simulation, and on leptons from tau decays."""

from dataclasses import replace
from pathlib import Path

import awkward as ak
import h5py
import numpy as np

import monster_hep as mh
from benchmarks.studies.bench import Bench
from benchmarks.studies.detector import ACCURACY_HEADER, accuracy_row, shift_met
from monster_hep import kinematics
from monster_hep.columnar.objects import Objects
from monster_hep.evaluation.collect import Events, take
from monster_hep.evaluation.tables import Table

NANOAOD_FILES = {
    "CMS ttbar": ("cms_nanoaod_v12_ttbar.root", "btagDeepFlavB:0.3"),
    "CMS Open Data W": ("cms_opendata_2015_w.root", "btagCSVV2:0.8"),
}
LEPTON_MIN_PT = 15.0


def public(bench: Bench) -> None:
    """Public files with a true neutrino. The model is not told their MET resolution."""
    folder = bench.folder("public")
    events = {
        label: bench.load(folder / name, mh.ReadOptions(btag=btag, met="MET", truth="auto"))
        for label, (name, btag) in NANOAOD_FILES.items()
    }
    events["SPANet ttH"] = Events(take(_spanet(folder / "spanet_tth.h5"), slice(bench.max_events)))
    rows = [accuracy_row(bench, label, each) for label, each in events.items()]
    bench.write("public", Table("Public files", [ACCURACY_HEADER, *rows]))


def taus(bench: Bench) -> None:
    """Test events whose lepton is made to stand for a tau that decays leptonically, collinearly.

    The truth is then the sum of the three neutrinos.
    """
    objects, sample = bench.events.objects, bench.events.sample
    grid = np.linspace(0, 1, 1001)
    cumulative = (5 * grid - 3 * grid**3 + grid**4) / 3  # of the lepton's share of the energy
    share = np.interp(np.random.default_rng(0).random(len(sample)), cumulative, grid)
    pt, eta, phi, _ = sample.lepton.T
    unseen = np.array(kinematics.to_cartesian((1 - share) * pt, eta, phi))
    total = kinematics.to_polar(*(unseen + kinematics.to_cartesian(*sample.truth.T[:3])))
    decayed = replace(
        shift_met(objects, *unseen[:2]),
        lepton=ak.with_field(objects.lepton, share * pt, "pt"),
        truth=ak.zip(dict(zip(("pt", "eta", "phi"), total, strict=True))),
    )
    row = accuracy_row(bench, "Tau decays", Events(take(decayed, share * pt > LEPTON_MIN_PT)))
    bench.write("taus", Table("Emulated tau decays", [ACCURACY_HEADER, row]))


def _spanet(path: Path) -> Objects:
    with h5py.File(path) as file:
        slots, met, truth = (
            {name: values[:] for name, values in file[group].items()}
            for group in ("INPUTS/Momenta", "INPUTS/Met", "REGRESSIONS/EVENT")
        )
    slots["phi"] = np.arctan2(slots["sin_phi"], slots["cos_phi"])
    slots["pt"] = slots["pt"] * slots["MASK"]
    columns = {name: slots[name] for name in ("pt", "eta", "phi", "mass")}
    lepton = {name: values[:, 0] for name, values in columns.items()}
    momentum = (100 * truth[f"neutrino_{name}"] for name in ("px", "py", "pz"))  # to GeV
    return Objects(
        lepton=ak.zip(lepton | {"pdgId": np.where(slots["utag"][:, 0], 13, 11)}),
        jets=ak.zip({name: values[:, 1:] for name, values in columns.items()}),
        met=ak.zip({"pt": met["met"], "phi": np.arctan2(met["sin_phi"], met["cos_phi"])}),
        btag=ak.Array(slots["btag"][:, 1:] > 0),
        truth=ak.zip(dict(zip(("pt", "eta", "phi"), kinematics.to_polar(*momentum), strict=True))),
    )
