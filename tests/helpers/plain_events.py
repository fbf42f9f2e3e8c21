"""The bundled sample as plain records, and comparisons of results."""

from functools import cache

import awkward as ak
import numpy as np
import uproot

import monster_hep as mh

VECTOR = ("pt", "eta", "phi", "mass")


@cache
def tree(path=None):
    with uproot.open(path or mh.sample_path()) as file:
        return file["Events"].arrays()


def collection(name, fields, path=None):
    return ak.zip({field: tree(path)[f"{name}_{field}"] for field in fields})


def plain(count=None, path=None):
    """Arguments for reco, with event numbers."""
    flavours = [collection(name, (*VECTOR, "pdgId"), path) for name in ("Electron", "Muon")]
    arguments = {
        "lepton": ak.concatenate(flavours, axis=1)[:, 0],
        "jets": collection("Jet", VECTOR, path),
        "met": collection("MET", ("pt", "phi"), path),
        "btag": tree(path).Jet_btag,
        "event": tree(path).event,
    }
    return {name: ak.to_packed(values[:count]) for name, values in arguments.items()}


def truth(count=None, path=None):
    return collection("GenNu", VECTOR[:3], path)[:count]


def rows(arguments, chosen):
    return {name: values[chosen] for name, values in arguments.items()}


def column(values):
    return ak.to_numpy(ak.fill_none(ak.values_astype(values, np.float64), np.nan))


def momenta(neutrino):
    """px, py, pz as (3, N), NaN where None."""
    pt, eta, phi = (column(neutrino[field]) for field in VECTOR[:3])
    return pt * np.stack((np.cos(phi), np.sin(phi), np.sinh(eta)))


def distance(a, b):
    return np.linalg.norm(momenta(a) - momenta(b), axis=0)


def assert_same(actual, expected, *, flips=0):
    """Equal to float32 rounding, but for so many events whose choice between peaks was a tie."""
    absent = ak.is_none(expected.pt).to_numpy()
    assert ak.is_none(actual.pt).tolist() == absent.tolist()
    assert not absent.all(), "there is nothing to compare"
    assert np.isfinite(distance(actual, expected)[~absent]).all()
    allowed = 0.02 + 5e-4 * np.linalg.norm(momenta(expected), axis=0)
    differs = distance(actual, expected) > allowed
    assert differs.sum() <= flips, distance(actual, expected)[differs]
    same = ~differs & ~absent
    for field in set(expected.fields) & {"dp68", "b_prob", "on_shell_prob"}:
        ours, theirs = column(actual[field])[same], column(expected[field])[same]
        np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=1e-4, equal_nan=False)
    if "b_index" in expected.fields:
        assert actual.b_index[same].tolist() == expected.b_index[same].tolist()
