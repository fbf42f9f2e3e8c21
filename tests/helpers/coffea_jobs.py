"""What the coffea tests share. Workers import it too, so it holds no fixtures."""

import gc
import os
import signal
import sys
import uuid

import awkward as ak
import coffea
import numpy as np
import onnxruntime
import pytest
from coffea.nanoevents import NanoEventsFactory
from coffea.processor import IterativeExecutor, ProcessorABC, Runner

import monster_hep as mh

needs_recent_coffea = pytest.mark.skipif(
    tuple(map(int, coffea.__version__.split(".")[:2])) < (2026, 1),
    reason="this coffea cannot open RNTuples, nor add Delphes's objects",
)
CMS_FILE = "cms_nanoaod_v12_ttbar.root"
CMS_BTAG = "btagDeepFlavB:0.3"
FOUR_VECTOR = ["pt", "eta", "phi", "mass"]
SNIPPET_BRANCHES = {
    *(f"{name}_{field}" for name in ("Muon", "Jet") for field in FOUR_VECTOR),
    *("nMuon", "nJet", "Jet_btagDeepFlavB", "MET_pt", "MET_phi"),
}


def open_events(path, **options):
    options.setdefault("schemaclass", mh.NeutrinoSchema)
    return NanoEventsFactory.from_root({str(path): "Events"}, **options).events()


def branches_in(log):
    """Before coffea 2025.10, an access log holds plain names."""
    return {getattr(access, "branch", access) for access in log}


class Function(ProcessorABC):
    """Before then, a Runner takes no plain function either."""

    def __init__(self, function):
        self.function = function

    def process(self, events):
        return self.function(events)

    def postprocess(self, accumulator):
        return accumulator


def run(
    processor,
    *paths,
    executor=None,
    dataset="ttbar",
    tree="Events",
    schema=mh.NeutrinoSchema,
    **options,
):
    """Run over the files as one dataset, and return that dataset's result."""
    processor = processor if isinstance(processor, ProcessorABC) else Function(processor)
    runner = Runner(executor or IterativeExecutor(status=False), schema=schema, **options)
    return runner({dataset: {"files": dict.fromkeys(map(str, paths), tree)}}, processor)[dataset]


def snippet(events, reco):
    """The few lines that an analyst adds; returns both W masses."""
    lepton, jets, met = ak.firsts(events.Muon), events.Jet, events.MET
    events["Neutrino"] = reco(lepton, jets, met, btag=jets.btagDeepFlavB > 0.3)
    events["NeutrinoW"] = mh.solve_w_mass(lepton, met)
    return ak.zip(
        {
            "pz": events.Neutrino.pz,
            "network": (lepton + events.Neutrino).mass,
            "baseline": (lepton + events.NeutrinoW).mass,
        }
    )


def run_snippet(events, reco):
    plain = ak.Array(snippet(events, reco).layout)
    return {"ttbar": [(events.metadata["entrystart"], plain)]}


def report_sessions(events, reco):
    """Reconstruct, then describe each ONNX Runtime session alive in this process."""
    reco(ak.firsts(events.Muon), events.Jet, events.MET, btag=events.Jet.btag)
    sessions = [x for x in gc.get_objects() if type(x) is onnxruntime.InferenceSession]
    report = [
        {
            "process": os.getpid(),
            "session": vars(session).setdefault("marked_by_test", uuid.uuid4().hex),
            "threads": session.get_session_options().intra_op_num_threads,
            "torch": "torch" in sys.modules,
        }
        for session in sessions
    ]
    return {"ttbar": report}


class DiesOnce(mh.NeutrinoProcessor):
    """Kills its own worker after a late chunk's work is done, but before it is handed in."""

    marker = None

    def process(self, events):
        result = super().process(events)
        if events.metadata["entrystart"] > 1000 and not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return result


def assert_same_rows(found, expected):
    assert set(found.fields) == set(expected.fields)
    for name in expected.fields:
        assert ak.is_none(found[name]).tolist() == ak.is_none(expected[name]).tolist(), name
        first, second = (ak.to_numpy(ak.drop_none(x[name])) for x in (found, expected))
        assert np.isfinite(second).all(), name
        tolerance = 1e-3 if second.dtype.kind == "f" else 0
        np.testing.assert_allclose(first * 1.0, second * 1.0, tolerance, tolerance, err_msg=name)


def assert_same_histograms(found, expected):
    assert found.keys() == expected.keys()
    for name, histogram in expected.items():
        assert found[name].axes == histogram.axes
        assert np.isfinite(histogram.values(True)).all()
        np.testing.assert_allclose(found[name].values(True), histogram.values(True), atol=1e-6)
        np.testing.assert_allclose(found[name].variances(True), histogram.variances(True))
