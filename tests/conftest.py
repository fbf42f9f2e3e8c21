import os
from pathlib import Path

import awkward as ak
import pytest

import monster_hep as mh

# Threads that wait for each other crawl when the tests share the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def data_dir():
    """The full simulated sample (ttbar/, delphes.root) and files made by others (public/)."""
    if "MONSTER_HEP_DATA" not in os.environ:
        pytest.skip("set MONSTER_HEP_DATA to run the tests on large and public files")
    return Path(os.environ["MONSTER_HEP_DATA"])


@pytest.fixture(scope="session")
def public_dir(data_dir):
    return data_dir / "public"


@pytest.fixture(scope="session")
def sample_path():
    return mh.sample_path()


@pytest.fixture
def events():
    return mh.sample_events()


@pytest.fixture
def objects(events):
    lepton = ak.firsts(ak.concatenate([events.Electron, events.Muon], axis=1))
    return {"lepton": lepton, "jets": events.Jet, "met": events.MET, "btag": events.Jet.btag}


@pytest.fixture(scope="session")
def reco():
    return mh.NeutrinoReconstructor()
