"""Both bundled samples as plain records, and comparisons of ttbar results."""

import awkward as ak
import numpy as np
import vector.backends.awkward
from plain_events import VECTOR, collection, column, distance, momenta, plain, tree

import monster_hep as mh

MODELS = ("lepton_jets", "dilepton")
CLASSES = {"lepton_jets": mh.LeptonJetsReconstructor, "dilepton": mh.DileptonReconstructor}
TRUTH = {
    "lepton_jets": {"neutrino": "GenNu", "leptonic_top": "GenTopLep", "hadronic_top": "GenTopHad"},
    "dilepton": {
        "neutrino": "GenNu",
        "antineutrino": "GenAntiNu",
        "top": "GenTop",
        "antitop": "GenAntiTop",
    },
}
ORIGINS = {
    "lepton_jets": {"b_lep_index": 1, "b_had_index": 2, "q1_index": 3, "q2_index": 3},
    "dilepton": {"b_index": 1, "bbar_index": 2},
}


def arguments_for(model, count=None, path=None):
    path = path or mh.sample_path(model)
    arguments = plain(count, path)
    if model == "dilepton":
        flavours = [collection(name, (*VECTOR, "charge"), path) for name in ("Electron", "Muon")]
        arguments["lepton"] = ak.to_packed(ak.concatenate(flavours, axis=1)[:count])
    del arguments["event"]
    return arguments


def p4(records):
    """Independent four-vectors, of the vector library."""
    mass = records.mass if "mass" in records.fields else records.pt * 0
    fields = {"pt": records.pt, "eta": records.eta, "phi": records.phi, "mass": mass}
    fields = {name: ak.values_astype(x, np.float64) for name, x in fields.items()}
    return ak.zip(fields, with_name="Momentum4D", behavior=vector.backends.awkward.behavior)


def true_event(model, count=None, path=None):
    """Read from the branches, without the package."""
    path = path or mh.sample_path(model)
    found = {
        name: p4(collection(branch, VECTOR[: 3 + ("top" in name)], path))
        for name, branch in TRUTH[model].items()
    }
    one, other = list(found.values())[-2:]
    origin = tree(path).Jet_origin
    for name, code in ORIGINS[model].items():
        found[name] = ak.firsts(
            ak.local_index(origin)[origin == code][:, int(name == "q2_index") :]
        )
    return ak.zip(found | {"m_tt": (one + other).mass}, depth_limit=1)[:count]


def within_cuts(jets):
    return (jets.pt > 25) & (abs(jets.eta) < 2.5)


def seen_event(model, count=None, path=None):
    """The same, with None for a jet that the models' cuts remove."""
    true, kept = (
        true_event(model, count, path),
        within_cuts(arguments_for(model, count, path)["jets"]),
    )
    for name in ORIGINS[model]:
        used = ak.fill_none(ak.firsts(kept[ak.singletons(true[name])]), False)
        true = ak.with_field(true, ak.mask(true[name], used), name)
    return true


def indices(model, ttbar):
    """(roles, N), with -1 for None."""
    return np.array([ak.fill_none(ttbar[name], -1) for name in ORIGINS[model]])


def all_right(model, ttbar, true):
    """Whether each event has all its jets, and whether they were all found."""
    complete = (indices(model, true) >= 0).all(0)
    return complete, complete & (indices(model, ttbar) == indices(model, true)).all(0)


def half_width(values):
    low, high = np.nanquantile(values, [0.16, 0.84])
    return (high - low) / 2


def assert_same_event(model, found, expected, *, flips=0):
    """Equal to float32 rounding, but for so many events in which a choice was a tie."""
    absent = ak.is_none(expected.m_tt).to_numpy()
    assert ak.is_none(found.m_tt).tolist() == absent.tolist()
    assert not absent.all(), "there is nothing to compare"
    same = (indices(model, found) == indices(model, expected)).all(0)
    for name in TRUTH[model]:
        allowed = 0.1 + 2e-3 * np.linalg.norm(momenta(expected[name]), axis=0)
        same &= distance(found[name], expected[name]) < allowed
    for name in {"m_tt", "m_tt_error", "prob"} & set(expected.fields):
        same &= np.isclose(column(found[name]), column(expected[name]), rtol=2e-3, atol=5e-4)
    assert (~same & ~absent).sum() <= flips, np.flatnonzero(~same & ~absent)
