"""Event numbers may be absent, constant or repeated."""

import numpy as np
import pytest
from io_files import sample_columns, write_tree
from plain_events import column, plain

import monster_hep as mh

NUMBERS = {
    "constant": np.ones(2000, np.int64),
    "repeated": np.arange(2000) % 3,
    "even": 2 * np.arange(2000),
}
TINY = {"epochs": 1, "width": 8, "jet_width": 4, "layers": 1}


@pytest.mark.parametrize("model", ["default", "paper"])
@pytest.mark.parametrize("kind", [*NUMBERS, "absent"])
def test_draws_are_independent_between_events(model, kind):
    posterior = mh.NeutrinoReconstructor(model).posterior(**plain() | {"event": NUMBERS.get(kind)})
    eta = column(posterior.sample(20).eta)
    ranks = eta.argsort(1).argsort(1)
    np.testing.assert_allclose(ranks.mean(0), 9.5, atol=0.6)


@pytest.mark.parametrize("kind", ["even", "absent"])
def test_folds_are_even(kind, tmp_path):
    columns = {name: x for name, x in sample_columns(0, 2000).items() if name != "event"}
    columns |= {"event": NUMBERS[kind]} if kind in NUMBERS else {}
    path, model = write_tree(tmp_path / "in.root", columns), tmp_path / "folds.monster"
    info = mh.train(path, model, folds=2, architecture="paper", epochs=1, width=8, layers=1)
    for fold in info.provenance["validation"]:
        assert fold["training_events"] + fold["validation_events"] == pytest.approx(1000, abs=100)
    assert mh.apply(path, tmp_path / "out.root", reco=mh.NeutrinoReconstructor(model)).counts == {
        "ok": 2000
    }


@pytest.mark.parametrize("settings", [TINY, {"init": "default", "epochs": 1}], ids=["new", "tuned"])
def test_a_model_is_not_scored_on_the_events_that_trained_it(settings, tmp_path):
    taught = write_tree(tmp_path / "a.root", sample_columns(0, 500))
    info = mh.train(taught, tmp_path / "own.monster", **settings)
    renumbered = sample_columns(0, 500) | {"event": np.arange(500)}
    files = [write_tree(tmp_path / "b.root", renumbered)]
    files += [write_tree(tmp_path / "c.root", sample_columns(500, 700))]
    evaluation = mh.evaluate(files, models=tmp_path / "own.monster")
    unseen = 200 + info.provenance["validation"][0]["validation_events"]
    assert len(evaluation.comparison) == unseen
    assert f"{unseen} that trained no model" in str(evaluation)
