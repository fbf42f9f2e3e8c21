"""The example producer, in columnflow if that is installed, and else against its interface."""

import runpy
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import awkward as ak
import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "columnflow_producer.py"


def set_ak_column(events, route, values, value_type):
    name, field = route.split(".")
    values = ak.values_astype(values, value_type)
    if name not in events.fields:
        return ak.with_field(events, ak.zip({field: values}), name)
    return ak.with_field(events, values, (name, field))


def producer(uses, produces):
    def decorate(function):
        def __call__(self, events):
            return function(self, events)

        return type("Producer", (), {"uses": uses, "produces": produces, "__call__": __call__})

    return decorate


@pytest.fixture
def neutrino(monkeypatch):
    # PyPI has no release of columnflow that installs.
    if find_spec("columnflow") is None:
        for name, names in {
            "": {},
            ".columnar_util": {"EMPTY_FLOAT": -99999.0, "set_ak_column": set_ak_column},
            ".production": {"Producer": object, "producer": producer},
            ".util": {"maybe_import": import_module},
        }.items():
            monkeypatch.setitem(sys.modules, f"columnflow{name}", SimpleNamespace(**names))
    return runpy.run_path(str(EXAMPLE))["neutrino"]


def test_it_needs_what_it_uses_and_gives_what_it_produces(neutrino, events, objects, reco):
    events["Jet", "btagDeepFlavB"] = events.Jet.btag * 1.0
    events["Muon"] = events.Muon[events.Muon.pt > 30]
    wanted = {}
    for name, _, field in (route.partition(".") for route in neutrino.uses):
        wanted.setdefault(name, []).append(field)
    given = ak.zip({name: events[name][x] for name, x in wanted.items()}, depth_limit=1)
    found = neutrino()(given).Neutrino
    assert {f"Neutrino.{field}" for field in found.fields} == neutrino.produces
    kept = (ak.num(events.Muon) + ak.num(events.Electron) == 1).to_numpy()
    expected = np.where(kept, reco(**objects, top_mass=172.5).eta.to_numpy(), -99999)
    assert 0 < kept.mean() < 1
    np.testing.assert_allclose(found.eta, expected, atol=2e-3, equal_nan=False)
    assert len(neutrino()(given[:0]).Neutrino.pt) == 0
