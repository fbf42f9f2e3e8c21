"""Turn Delphes's output into a small tree that is named like NanoAOD."""

from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from monster_hep.atomic import atomic_path
from monster_hep.events.buffers import column_of
from monster_hep.physics.ancestry import Particles
from monster_hep.physics.truth import GeneratorRecord

EVENTS_PER_SEED_LIMIT = 10_000  # an event's number is its seed times this, plus its index
LEPTON_ACCEPTANCE = 15.0, 2.5
JET_ACCEPTANCE = 20.0, 4.5  # looser than any model's, so that a scale shift can bring jets in
MATCH_RADIUS = 0.4
LEPTONS = {"Electron": (11, 0.000511), "Muon": (13, 0.105658)}
TOP, W = 6, 24
UNMATCHED, LEPTONIC_B, HADRONIC_B, FROM_W = range(4)
TAU, SECOND_W = 1, 2  # the bits of GenDecay
# By the number of leptons. Of two, the positive one's side comes first.
NEUTRINOS = {1: {"GenNu": 0}, 2: {"GenNu": 1, "GenAntiNu": -1}}
TOPS = {1: ("GenTopLep", "GenTopHad"), 2: ("GenTop", "GenAntiTop")}

DIRECTION = {"pt": "PT", "eta": "Eta", "phi": "Phi"}
FOUR_VECTOR = DIRECTION | {"mass": "Mass"}
ANCESTRY = {"pdg_id": "PID", "status": "Status", "mother": "M1", "number": "fUniqueID"}
COLLECTIONS = {
    "Electron": DIRECTION | {"charge": "Charge"},
    "Muon": DIRECTION | {"charge": "Charge"},
    "Jet": FOUR_VECTOR | {"btag": "BTag"},
    "MissingET": {"pt": "MET", "phi": "Phi"},
    "Truth": FOUR_VECTOR | ANCESTRY,
    "Quark": DIRECTION | {"mother": "M1"},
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


def convert(
    events: ak.Array, seed: int, *, halve_second_ws: bool, count: int = 1
) -> dict[str, ak.Array]:
    """The output's branches, for the events that have just ``count`` leptons, each from its own W.

    If one W is made to decay to leptons and the other is free, an event in which both do could
    have come about in two ways, and ``halve_second_ws`` restores its share.
    """
    leptons = {name: _leptons(events[name], *LEPTONS[name]) for name in LEPTONS}
    either = ak.concatenate(list(leptons.values()), axis=1)
    particles = Particles(
        {name: column_of(name, events.Truth[name]) for name in events.Truth.fields}
    )
    keep, neutrinos, decays = ak.to_numpy(ak.num(either) == count), {}, []
    for name, sign in NEUTRINOS[count].items():
        lepton = ak.firsts(either[either.charge * sign >= 0])
        direction = {k: column_of(k, lepton[k]).values for k in ("eta", "phi")}
        record = GeneratorRecord(particles, direction, sign)
        neutrinos[name] = record.neutrino()
        decays.append(record.decay())
        keep = keep & np.isfinite(neutrinos[name]["pt"]) & ~ak.to_numpy(ak.is_none(lepton))
    decay, index = (
        decays[0] if count == 1 else (decays[0] | decays[1]) & TAU,
        np.arange(len(events)),
    )
    keep &= ~(halve_second_ws & (decay & SECOND_W > 0) & (index % 2 == 1))
    events, charge = events[keep], either.charge[keep][:, 0] ** count  # for two, the positive

    jets = _accepted(events.Jet, *JET_ACCEPTANCE)
    jets["btag"] = jets.btag % 2 == 1
    jets["origin"] = ak.values_astype(_jet_origin(jets, events, charge), np.int8)
    branches = {
        "run": np.ones(len(events), np.uint32),
        "luminosityBlock": np.full(len(events), seed, np.uint32),
        "event": (seed * EVENTS_PER_SEED_LIMIT + index[keep]).astype(np.uint64),
        **{name: flavour[keep] for name, flavour in leptons.items()},
        "Jet": jets,
        "MET": events.MissingET[:, 0],
        **{name: ak.zip(neutrino)[keep] for name, neutrino in neutrinos.items()},
        "GenDecay": decay[keep],
    }
    for name, sign in zip(TOPS[count], (charge, -charge), strict=True):
        copies = events.Truth[events.Truth.pdg_id == TOP * sign][list(FOUR_VECTOR)]
        if ak.mean(ak.num(copies) > 0) > 0.5:  # a rare event has a top that its process lacks
            last = ak.firsts(copies[:, ::-1])
            branches[name] = ak.zip({k: ak.fill_none(last[k], np.float32(0)) for k in FOUR_VECTOR})
    return branches


def write(branches: dict[str, ak.Array], path: Path) -> None:
    """Write the tree ``Events``; the file appears whole or not at all."""
    with atomic_path(path) as partial, uproot.recreate(partial, compression=uproot.ZSTD(5)) as file:
        types = {name: ak.Array(values).type.content for name, values in branches.items()}
        file.mktree("Events", types).extend(branches)


def _accepted(objects: ak.Array, min_pt: float, max_eta: float) -> ak.Array:
    return objects[(objects.pt > min_pt) & (abs(objects.eta) < max_eta)]


def _leptons(candidates: ak.Array, pdg_id: int, mass: float) -> ak.Array:
    leptons = _accepted(candidates, *LEPTON_ACCEPTANCE)
    return ak.zip(
        {name: leptons[name] for name in DIRECTION}
        | {
            "mass": ak.full_like(leptons.pt, mass),
            "charge": leptons.charge,
            "pdgId": ak.values_astype(-pdg_id * leptons.charge, np.int32),
        }
    )


def _jet_origin(jets: ak.Array, events: ak.Array, charge: ak.Array) -> ak.Array:
    """The role of the one decay quark within reach of each jet."""
    quark, particle = ak.unzip(ak.cartesian([events.Quark, events.Truth], nested=True))
    mother = ak.sum(particle.pdg_id[particle.number == quark.mother + 1], axis=2)
    b_role = ak.where(mother * charge > 0, LEPTONIC_B, HADRONIC_B)
    quarks = ak.with_field(events.Quark, ak.where(abs(mother) == W, FROM_W, b_role), "role")
    quarks = quarks[(abs(mother) == TOP) | (abs(mother) == W)]
    jet, quark = ak.unzip(ak.cartesian([jets, quarks], nested=True))
    delta_phi = (jet.phi - quark.phi + np.pi) % (2 * np.pi) - np.pi
    roles = quark.role[np.hypot(jet.eta - quark.eta, delta_phi) < MATCH_RADIUS]
    return ak.where(ak.num(roles, axis=2) == 1, ak.sum(roles, axis=2), UNMATCHED)
