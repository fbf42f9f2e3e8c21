"""Inputs as users name them."""

import gzip
import json
from collections import Counter

import awkward as ak
import fsspec
import numpy as np
import pytest
import uproot
from coffea import dataset_tools
from coffea_jobs import run
from fsspec.implementations.memory import MemoryFileSystem
from io_files import assert_same_rows, read_events, read_output, sample_columns, write_tree

import monster_hep as mh

NUMBERS = sample_columns(0, 60)["event"].tolist()


@pytest.fixture
def files(tmp_path):
    spans = {"z": (0, 30), "a": (30, 60)}
    return [write_tree(tmp_path / f"{k}.root", sample_columns(*x)) for k, x in spans.items()]


@pytest.fixture
def applied(tmp_path):
    def numbers(inputs):
        mh.apply(inputs, tmp_path / "out" / "rows.root")
        return read_output(tmp_path / "out" / "rows.root")["event"].tolist()

    return numbers


def test_rows_follow_the_order_of_the_inputs(files, applied):
    assert applied(files) == NUMBERS
    assert applied([f"{path}:Events" for path in files[::-1]]) == NUMBERS[30:] + NUMBERS[:30]
    assert run(mh.NeutrinoProcessor(), *files, chunksize=7)["rows"].to_awkward().event.tolist() == (
        NUMBERS
    )


def test_filesets_with_steps_in_every_form(files, applied, tmp_path):
    about = {"object_path": "Events", "steps": [[0, 5], [5, 10], [20, 25]], "num_entries": 30}
    fileset = {"ttbar": {"files": {str(files[0]): about, str(files[1]): "Events"}}}
    expected = NUMBERS[:10] + NUMBERS[20:25] + NUMBERS[30:]
    (tmp_path / "set.json.gz").write_bytes(gzip.compress(json.dumps(fileset).encode()))
    (tmp_path / "set.json").write_text(json.dumps(fileset), encoding="utf-8-sig")
    spec = getattr(dataset_tools, "DataGroupSpec", dict)  # new in coffea 2025.10
    for form in (fileset, spec(fileset), tmp_path / "set.json.gz", tmp_path / "set.json"):
        assert applied(form) == expected
    assert np.concatenate([x.numbers for x in read_events(fileset)]).tolist() == expected


def test_a_tree_without_branches_adds_no_rows(files, applied, tmp_path):
    with uproot.recreate(tmp_path / "bare.root") as file:
        file.mktree("Events", {"record": {}})
    assert applied([tmp_path / "bare.root", *files]) == NUMBERS


class Flaky(MemoryFileSystem):
    """A store whose reads of a file fail at some counts."""

    protocol, store, pseudo_dirs = "flaky", {}, [""]
    reads, failing = Counter(), ()

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.replace("flaky://", "/"))

    def cat_file(self, path, start=None, end=None, **options):
        self.reads["all"] += 1
        if self.reads["all"] in self.failing:
            raise ConnectionResetError("reset by peer")
        return super().cat_file(path, start, end, **options)


@pytest.fixture
def remote(files, monkeypatch):
    fsspec.register_implementation("flaky", Flaky, clobber=True)
    monkeypatch.setattr("time.sleep", lambda _: None)
    for number, path in enumerate(files):
        Flaky().pipe_file(f"flaky://store/{number}.root", path.read_bytes())
    return "flaky://store/*.root"


def test_a_glob_over_urls_survives_any_one_failed_read(remote, applied, monkeypatch, tmp_path):
    Flaky.reads.clear()
    assert applied(remote) == NUMBERS
    reads = Flaky.reads["all"]
    for failing in np.linspace(1, reads, 7, dtype=int):
        (tmp_path / "out" / "rows.root").unlink()
        Flaky.reads.clear()
        monkeypatch.setattr(Flaky, "failing", [failing])
        assert applied(remote) == NUMBERS
    monkeypatch.setattr(Flaky, "failing", range(10**6))
    with pytest.raises(mh.InputError, match=r"0\.root: cannot be read \(reset by peer"):
        applied(remote)


def test_weights_multiply_with_a_filesets_own(tmp_path):
    first, second = np.linspace(1, 2, 30), np.linspace(-1, 1, 30)
    path = write_tree(tmp_path / "a.root", sample_columns(0, 30) | {"w1": first, "w2": second})
    fileset = {"ttbar": {"files": [path], "metadata": {"xsec": 3}}}
    (events,) = read_events(fileset, weight=("w1", "xsec", "w2"))
    np.testing.assert_allclose(events.weight, 3 * first * second)


OBJECTS = """
[muon]
vector = "muonp4"
[electron]
vector = "electronp4"
[jets]
vector = "jetp4"
btag = "jetbtag > 1"
[met]
vector = "MET"
"""
CARTESIAN = "".join(
    f'[{table}]\npx = "{name}_Px"\npy = "{name}_Py"\npz = "{name}_Pz"\nenergy = "{name}_E"\n'
    for table, name in (("muon", "Muon"), ("electron", "Electron"), ("jets", "Jet"))
)
SPLIT = """
[lepton]
vector = "good_leptons_p4"
[jets]
vector = "good_jets_p4"
btag = "good_jets_medium_btagged"
[met]
vector = "met_p4"
"""


def with_layout(text, path, folder):
    (folder / "layout.toml").write_text(text)
    mh.apply(path, folder / "rows.root", read=mh.ReadOptions(layout=folder / "layout.toml"))
    return read_output(folder / "rows.root")


def test_unsplit_vectors_give_the_rows_of_their_components(public_dir, tmp_path):
    rest = 'btag = "Jet_btag > 1"\n[met]\npx = "MET_px"\npy = "MET_py"\n'
    expected = with_layout(CARTESIAN + rest, public_dir / "cms_tutorial_cartesian.root", tmp_path)
    found = with_layout(OBJECTS, public_dir / "cms_tutorial_objects.root", tmp_path)
    assert expected["Neutrino_valid"].sum() > 500
    assert_same_rows(found, expected, ids=False, atol=0.02)


def test_split_vectors_whose_members_share_names(public_dir, tmp_path):
    path = public_dir / "cms_ntuple_wjet.root"
    rows = with_layout(SPLIT, path, tmp_path)
    met = uproot.open(path)["variable/met_p4"].arrays(filter_name="*fPt")
    valid = rows["NeutrinoW_valid"]
    assert valid.sum() > 15
    np.testing.assert_allclose(rows["NeutrinoW_pt"][valid], ak.unzip(met)[0][valid], rtol=1e-5)
    vague = SPLIT.replace('vector = "met_p4"', 'pt = "fCoordinates.fPt"\nphi = "fCoordinates.fPhi"')
    with pytest.raises(mh.InputError, match=r"several branches.*met_p4"):
        with_layout(vague, path, tmp_path)
