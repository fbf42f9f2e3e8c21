"""Events to time: a file's events with four or more jets, repeated with fresh numbers."""

from functools import lru_cache
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from monster_hep.physics.kinematics import delta_phi

VECTOR = ("pt", "eta", "phi", "mass")
FIELDS = {
    "Electron": (*VECTOR, "charge", "pdgId"),
    "Muon": (*VECTOR, "charge", "pdgId"),
    "Jet": (*VECTOR, "btag"),
    "MET": ("pt", "phi"),
}


def make_events(source: Path, count: int, seed: int = 0, jets: int = 4) -> dict[str, ak.Array]:
    """Draw events and turn and jitter each, so that a file of them compresses like a real one."""
    with uproot.open(source) as file:
        tree = file["Events"].arrays(filter_name=[f"{name}_*" for name in FIELDS])
    rng = np.random.default_rng(seed)
    chosen = rng.choice(np.flatnonzero(ak.num(tree.Jet_pt).to_numpy() >= jets), count)
    turn = rng.uniform(-np.pi, np.pi, count).astype(np.float32)
    jitter = rng.uniform(1, 1.001, count).astype(np.float32)
    events = {}
    for name, fields in FIELDS.items():
        columns = {field: ak.to_packed(tree[f"{name}_{field}"][chosen]) for field in fields}
        columns["phi"] = _wrapped(columns["phi"] + turn)
        for field in {"pt", "eta", "mass"} & set(fields):
            columns[field] = columns[field] * (1 / jitter if field == "eta" else jitter)
        events[name] = ak.zip(columns)
    return events


_block = lru_cache(maxsize=10)(make_events)


def _wrapped(phi: ak.Array) -> ak.Array:
    flat = delta_phi(ak.ravel(phi).to_numpy(), 0)
    return ak.Array(flat) if phi.ndim == 1 else ak.unflatten(flat, ak.num(phi))


def arguments_of(events: dict[str, ak.Array]) -> dict[str, ak.Array]:
    """Return the arguments of ``reco``."""
    leptons = ak.concatenate([events["Electron"], events["Muon"]], axis=1)
    lepton = ak.to_packed(leptons if len(leptons[0]) == 2 else leptons[:, 0])
    jets = events["Jet"]
    return {"lepton": lepton, "jets": jets, "met": events["MET"], "btag": jets.btag}


def write_file(
    path: Path, source: Path, count: int, *, untidy: bool = False, jets: int = 4
) -> Path:
    """Write a NanoAOD-like file. If ``untidy``, each lepton is a jet too and two jets are soft."""
    with uproot.recreate(path, compression=uproot.ZSTD(5)) as file:
        for start in range(0, count, 100_000):
            events = _block(source, min(100_000, count - start), start % 1_000_000, jets).copy()
            if untidy:
                real, lepton = events["Jet"], arguments_of(events)["lepton"][:, None]
                twin = ak.zip({f: lepton[f] for f in VECTOR} | {"btag": lepton.pt < 0})
                soft = ak.with_field(real[:, :2], 15 + real.pt[:, :2] % np.float32(10), "pt")
                every = ak.concatenate([real, ak.from_regular(twin), soft], axis=1)
                events["Jet"] = ak.to_packed(every[ak.argsort(every.pt, ascending=False)])
            number = np.arange(start, start + len(events["MET"]), dtype=np.uint64)
            ones = np.ones(len(number), np.uint32)
            columns = {"run": ones, "luminosityBlock": ones, "event": number, **events}
            if not start:
                file.mktree("Events", {k: ak.Array(x).type.content for k, x in columns.items()})
            file["Events"].extend(columns)
    return path
