"""Turn Delphes's output into a small tree that is named like NanoAOD."""

from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from monster_hep.atomic import atomic_path

EVENTS_PER_SEED_LIMIT = 10_000  # an event's number is its seed times this, plus its index
LEPTON_MIN_PT, JET_MIN_PT, MAX_ETA = 15.0, 25.0, 2.5
MATCH_RADIUS = 0.4
LEPTONS = {"Electron": (11, 0.000511), "Muon": (13, 0.105658)}
UNMATCHED, LEPTONIC_B, HADRONIC_B, FROM_W = range(4)

DIRECTION = {"pt": "PT", "eta": "Eta", "phi": "Phi"}
FOUR_VECTOR = DIRECTION | {"mass": "Mass"}
COLLECTIONS = {
    "Electron": DIRECTION | {"charge": "Charge"},
    "Muon": DIRECTION | {"charge": "Charge"},
    "Jet": FOUR_VECTOR | {"btag": "BTag"},
    "MissingET": {"pt": "MET", "phi": "Phi"},
    "Truth": FOUR_VECTOR | {"id": "PID", "status": "Status"},
    "Quark": DIRECTION | {"id": "PID"},
}


def read_delphes(path: Path) -> ak.Array:
    """The collections that ``changes.tcl`` has Delphes write, under our field names."""
    with uproot.open(path) as file:
        tree = file["Delphes"]
        collections = {
            name: ak.zip({ours: tree[f"{name}.{its}"].array() for ours, its in fields.items()})
            for name, fields in COLLECTIONS.items()
        }
    return ak.Array(collections)


def convert(events: ak.Array, seed: int, *, has_tops: bool) -> dict[str, ak.Array]:
    """The output's branches, for the events that have exactly one lepton."""
    leptons = {name: _leptons(events[name], *LEPTONS[name]) for name in LEPTONS}
    keep = ak.to_numpy(sum(ak.num(flavour) for flavour in leptons.values()) == 1)
    events = events[keep]
    jets = _accepted(events.Jet, JET_MIN_PT)
    truth = events.Truth

    # Hadrons decay last, so the W's neutrino is the first stable one in the record.
    neutrino = truth[(abs(truth.id) != 6) & (truth.status == 1)][:, 0]
    leptonic_sign = np.sign(neutrino.id)  # a top gives a neutrino, an antitop an antineutrino
    jets["btag"] = jets.btag % 2 == 1
    origin = _jet_origin(jets, events.Quark, leptonic_sign) if has_tops else ak.zeros_like(jets.pt)
    jets["origin"] = ak.values_astype(origin, np.int8)

    branches = {
        "run": np.ones(len(events), np.uint32),
        "luminosityBlock": np.full(len(events), seed, np.uint32),
        "event": (seed * EVENTS_PER_SEED_LIMIT + np.flatnonzero(keep)).astype(np.uint64),
        **{name: flavour[keep] for name, flavour in leptons.items()},
        "Jet": jets,
        "MET": events.MissingET[:, 0],
        "GenNu": neutrino[list(DIRECTION)],
    }
    if has_tops:
        for name, sign in {"GenTopLep": leptonic_sign, "GenTopHad": -leptonic_sign}.items():
            branches[name] = truth[truth.id == 6 * sign][:, -1][list(FOUR_VECTOR)]
    return branches


def write(branches: dict[str, ak.Array], path: Path) -> None:
    """Write the tree ``Events``; the file appears whole or not at all."""
    with atomic_path(path) as partial, uproot.recreate(partial, compression=uproot.ZSTD(5)) as file:
        file.mktree("Events", branches)


def _accepted(objects: ak.Array, min_pt: float) -> ak.Array:
    return objects[(objects.pt > min_pt) & (abs(objects.eta) < MAX_ETA)]


def _leptons(candidates: ak.Array, pdg_id: int, mass: float) -> ak.Array:
    leptons = _accepted(candidates, LEPTON_MIN_PT)
    return ak.zip(
        {name: leptons[name] for name in DIRECTION}
        | {
            "mass": ak.full_like(leptons.pt, mass),
            "charge": leptons.charge,
            "pdgId": ak.values_astype(-pdg_id * leptons.charge, np.int32),
        }
    )


def _jet_origin(jets: ak.Array, quarks: ak.Array, leptonic_sign: ak.Array) -> ak.Array:
    """The role of the one decay quark within reach of each jet."""
    # The tops decay before the Ws do, which tells their b quarks from one in W -> c b.
    from_top = ak.local_index(quarks) < 2
    b_role = ak.where(quarks.id * leptonic_sign > 0, LEPTONIC_B, HADRONIC_B)
    quarks = ak.with_field(quarks, ak.where(from_top, b_role, FROM_W), "role")
    jet, quark = ak.unzip(ak.cartesian([jets, quarks], nested=True))
    delta_phi = (jet.phi - quark.phi + np.pi) % (2 * np.pi) - np.pi
    roles = quark.role[np.hypot(jet.eta - quark.eta, delta_phi) < MATCH_RADIUS]
    return ak.where(ak.num(roles, axis=2) == 1, ak.sum(roles, axis=2), UNMATCHED)
