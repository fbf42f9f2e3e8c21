"""The drafted layout runs as it is, or names what it cannot know."""

import awkward as ak
import numpy as np
import pytest
from io_files import assert_same_rows, read_events, read_output, run_cli, sample_columns, write_tree

import monster_hep as mh


@pytest.fixture(scope="module")
def branches():
    columns = sample_columns()

    def lepton(name):
        return ak.concatenate([columns[f"{x}_{name}"] for x in ("Electron", "Muon")], axis=1)

    return {
        "evt": columns["event"],
        **{f"selLep{k}": lepton(k.lower()) for k in ("Eta", "Phi")},
        "selLepPt": lepton("pt") * 1000,
        "selLepPdgId": lepton("pdgId"),
        **{f"goodJet_{k}": columns[f"Jet_{k}"] for k in ("eta", "phi")},
        **{
            f"goodJet_{k[0] if k == 'mass' else k}": columns[f"Jet_{k}"] * 1000
            for k in ("pt", "mass")
        },
        "goodJet_isB": columns["Jet_btag"],
        "goodJet_btagSF": columns["Jet_pt"] * 0 + 1,
        **{
            f"{x}Jet_{k}": columns[f"Jet_{k}"]
            for x in ("fat", "gen")
            for k in ("pt", "eta", "phi", "mass")
        },
        "MET": columns["MET_pt"] * 1000,
        "METphi": columns["MET_phi"],
        **{f"l_{k}": np.zeros(300) for k in ("pt", "eta", "phi")},
        **{
            f"truth_nu_{k}": columns[f"GenNu_{k}"] * (1000 if k == "pt" else 1)
            for k in ("pt", "eta", "phi")
        },
        "eventWeight": np.full(300, 0.5),
    }


def test_it_infers_units_flavour_tags_truth_and_weight(branches, tmp_path):
    path = write_tree(tmp_path / "a.root", branches, "tree")
    found = mh.inspect(path)
    assert (found.layout, found.choose, found.selected, found.with_truth) == ("auto", [], 300, 300)
    (layout := tmp_path / "layout.toml").write_text(found.toml)
    reco = mh.NeutrinoReconstructor("paper")  # which reads the flavour
    mh.apply(
        write_tree(tmp_path / "b.root", sample_columns()), tmp_path / "expected.root", reco=reco
    )
    for name in ("auto", layout):
        mh.apply(path, tmp_path / "out.root", read=mh.ReadOptions(layout=name), reco=reco)
        rows, expected = (read_output(tmp_path / f"{x}.root") for x in ("out", "expected"))
        assert_same_rows(rows, expected, ids=False, atol=0.02)
    (events,) = read_events(path, layout="auto")
    assert set(events.weight) == {0.5}
    np.testing.assert_array_equal(
        events.columns["lepton_charge"], -np.sign(ak.ravel(branches["selLepPdgId"]))
    )


def test_it_asks_about_what_is_ambiguous(branches, tmp_path):
    twin = {name.replace("good", "clean"): x for name, x in branches.items() if "goodJet" in name}
    path = write_tree(tmp_path / "a.root", branches | twin, "tree")
    assert mh.inspect(path).choose == ["[jets]: one of goodJet_pt, cleanJet_pt"]
    assert 'pt = "?"' in run_cli("inspect", path).output
    with pytest.raises(mh.InputError, match="one of goodJet_pt, cleanJet_pt"):
        mh.apply(path, tmp_path / "out.root", read=mh.ReadOptions(layout="auto"))
