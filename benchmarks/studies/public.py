"""The default model on other people's simulation."""

from pathlib import Path

import awkward as ak
import h5py
import numpy as np

import monster_hep as mh
from benchmarks.studies.bench import Bench
from benchmarks.studies.detector import ACCURACY_HEADER, accuracy_row
from benchmarks.studies.trial import SIGNATURE, Trial
from monster_hep.evaluation.tables import Table
from monster_hep.events.objects import Objects
from monster_hep.physics import kinematics

NANOAOD_FILES = {
    "CMS ttbar": ("cms_nanoaod_v12_ttbar.root", "btagDeepFlavB:0.3"),
    "CMS Open Data W": ("cms_opendata_2015_w.root", "btagCSVV2:0.8"),
}


def public(bench: Bench) -> None:
    """Public files with a true neutrino. The model is not told their MET resolution."""
    folder = bench.folder("public")
    events = {
        label: bench.load(folder / name, mh.ReadOptions(btag=btag, met="MET", truth="auto"))
        for label, (name, btag) in NANOAOD_FILES.items()
    }
    events["SPANet ttH"] = Trial.of(
        [_spanet(folder / "spanet_tth.h5").flat(SIGNATURE)], bench.max_events
    )
    rows = [accuracy_row(bench, label, each) for label, each in events.items()]
    bench.write("public", Table("Public files", [ACCURACY_HEADER, *rows]))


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
