"""Both ttbar models through the commands, the processor and the report."""

import json

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea_jobs import CMS_BTAG, CMS_FILE, open_events, run
from io_files import read_output, run_cli, write_tree
from plain_events import column, tree
from top_events import (
    CLASSES,
    MODELS,
    TRUTH,
    all_right,
    arguments_for,
    assert_same_event,
    half_width,
    indices,
    p4,
    seen_event,
)

import monster_hep as mh

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return request.param


@pytest.fixture(scope="module")
def answer(model):
    return CLASSES[model]()(**arguments_for(model), top_mass=173)


def test_apply_writes_columns_that_reopen_as_the_call(model, answer, tmp_path):
    output = tmp_path / "out.root"
    result = run_cli(
        "apply", mh.sample_path(model), "-o", output, "--model", model, "--top-mass", 173
    )
    assert result.exit_code == 0, result.output
    friend = open_events(output)
    assert_same_event(model, friend.TTbar, answer)
    assert ak.all((mh.sample_events(model).Jet + friend.TTbar.neutrino).mass > -1)
    if model == "lepton_jets":
        assert_same_event(model, friend.TTbarChi2, mh.solve_chi_square(**arguments_for(model)))


def test_the_two_lepton_selection_counts_its_causes(tmp_path):
    events = tree(mh.sample_path("dilepton"))[:400]
    columns, kind = {k: events[k] for k in events.fields if k[0] != "n"}, np.arange(400) % 4
    for name in ("Electron", "Muon"):
        columns[f"{name}_charge"] = ak.where(
            kind == 1, abs(events[f"{name}_charge"]), events[f"{name}_charge"]
        )
        columns[f"{name}_pt"] = events[f"{name}_pt"] * (
            (kind != 2) | (events[f"{name}_charge"] > 0)
        )
    path = write_tree(tmp_path / "in.root", columns)
    printed = run_cli("inspect", path, "--model", "dilepton").output
    assert "300 of the 400" in printed
    assert printed.strip().endswith("--model dilepton")
    summary = mh.apply(path, tmp_path / "out.root", reco=mh.DileptonReconstructor())
    assert summary.counts == {"ok": 200, "same_charge": 100, "no_lepton": 100}
    assert (read_output(tmp_path / "out.root")["TTbar_valid"] == (kind % 3 == 0)).all()


def test_the_processor_fills_the_tops(model, answer):
    processor = mh.NeutrinoProcessor(CLASSES[model](), top_mass=173)
    result, true = run(processor, mh.sample_path(model), chunksize=700), seen_event(model)
    top = list(TRUTH[model])[-1]
    cases = {
        ("m_tt", "network"): answer.m_tt,
        ("m_tt", "truth"): true.m_tt,
        ("m_tt_ratio", "network"): answer.m_tt / true.m_tt,
        (f"{top}_pt", "network"): answer[top].pt,
        (f"{top}_rapidity", "truth"): true[top].rapidity,
    }
    if model == "lepton_jets":
        cases["m_tt", "baseline"] = ak.drop_none(mh.solve_chi_square(**arguments_for(model)).m_tt)
    for (name, method), values in cases.items():
        filled = result["histograms"][name][method, :]
        expected = np.histogram(column(values), filled.axes[0].edges)[0]
        assert abs(filled.values() - expected).sum() <= 4
        assert filled.sum(flow=True).value == len(values)
    np.testing.assert_allclose(result["rows"].to_awkward().TTbar_m_tt, answer.m_tt, rtol=1e-3)
    processor.add_columns(events := mh.sample_events(model))
    assert_same_event(model, events.TTbar, answer)


def test_evaluate_gives_the_figures_of_a_plain_computation(model, answer, tmp_path):
    outputs = ("-o", tmp_path / "figures.json", "-o", tmp_path / "report.html")
    result = run_cli(
        "evaluate", mh.sample_path(model), "--model", model, "--top-mass", 173, *outputs
    )
    assert result.exit_code == 0, result.output
    figures, true = json.loads((tmp_path / "figures.json").read_text())["tops"], seen_event(model)
    label, solver, options = {
        "lepton_jets": ("Chi-square", mh.solve_chi_square, {}),
        "dilepton": ("Neutrino weighting", mh.solve_neutrino_weighting, {"top_mass": 173}),
    }[model]
    top = "top" if model == "dilepton" else "hadronic_top"
    for name, ttbar in {model: answer, label: solver(**arguments_for(model), **options)}.items():
        solved, (complete, right) = ~ak.is_none(ttbar).to_numpy(), all_right(model, ttbar, true)
        cells = [
            4 * np.digitize(column(x.m_tt), [400, 500, 800])
            + np.digitize(column(x[top].pt), [75, 125, 175])
            for x in (true[solved], ttbar[solved])
        ]
        diagonal = np.mean([np.mean(cells[1][cells[0] == k] == k) for k in np.unique(cells[0])])
        assert figures["diagonals"][name]["m_tt x pt"]["value"] == pytest.approx(diagonal, abs=1e-3)
        matrix = np.array(figures["responses"][name]["m_tt x pt"], float)
        assert np.nanmean(np.diag(matrix)) == pytest.approx(diagonal, abs=1e-3)
        expected = {
            "solved": solved.mean(),
            "jets_right": right[complete & solved].mean(),
            "m_tt_half_width": half_width(column(ttbar.m_tt / true.m_tt)),
            f"{top}_rapidity_half_width": half_width(
                column(p4(ttbar[top]).rapidity - true[top].rapidity)
            ),
        }
        for key, value in expected.items():
            assert figures["summary"][name][key]["value"] == pytest.approx(value, rel=0.03), key
    assert "Response matrices" in (tmp_path / "report.html").read_text("utf-8")


def test_evaluate_takes_objects_with_the_seen_event(model):
    events = mh.sample_events(model)[:300]
    objects = mh.select_objects(events, model=model)
    own = mh.Objects(
        objects.lepton, objects.jets, objects.met, objects.btag, truth=mh.truth_tops(events)
    )
    summary = mh.evaluate(own, models=model).comparison.tops.summary[model]
    complete, right = all_right(
        model, CLASSES[model]()(**objects.arguments()), seen_event(model, 300)
    )
    assert summary["jets_right"].value == pytest.approx(right[complete].mean())


def test_fine_tuning_learns_another_detector_without_jet_labels(model, tmp_path):
    """The lepton+jets model has folds, and the other an extra input. Both keep their jets."""
    events = tree(mh.sample_path(model))
    columns = {k: events[k] for k in events.fields if k[0] != "n" and k != "Jet_origin"}
    columns |= {"Jet_pt": events.Jet_pt * 1.25, "Jet_score": events.Jet_mass / events.Jet_pt}
    path, output = write_tree(tmp_path / "other.root", columns), tmp_path / "tuned.monster"
    options = (
        {"folds": 2} if model == "lepton_jets" else {"read": mh.ReadOptions(extras="Jet_score")}
    )
    info = mh.train(path, output, init=model, epochs=6, learning_rate=0.002, **options)
    assert info.tied_top_mass == pytest.approx(173, abs=0.2)
    arguments, true = arguments_for(model, path=path), seen_event(model)
    further = (
        {"event": events.event} if model == "lepton_jets" else {"Jet_score": columns["Jet_score"]}
    )
    shipped, tuned = CLASSES[model]()(**arguments), CLASSES[model](output)(**arguments, **further)
    biases = [abs(np.median(column(x.m_tt / true.m_tt)) - 1) for x in (tuned, shipped)]
    assert biases[0] < min(0.03, 0.5 * biases[1])
    assert all_right(model, tuned, true)[1].sum() > 0.85 * all_right(model, shipped, true)[1].sum()


def test_the_public_files(public_dir, tmp_path):
    read = mh.ReadOptions(btag=CMS_BTAG, met="MET", top_mass=172.5, min_jets=4)
    comparison = mh.evaluate(public_dir / CMS_FILE, read=read, models="lepton_jets").comparison
    ours, theirs = (
        comparison.tops.summary[k]["m_tt_half_width"].value for k in ("lepton_jets", "Chi-square")
    )
    assert ours < min(theirs, 0.16)
    klfitter = uproot.concatenate({public_dir / "klfitter_ljets.root": "nominal"})
    lepton = ak.zip({k: klfitter[f"lepton_{k}"] for k in ("pt", "eta", "phi")})
    jets = ak.zip({k: klfitter[f"jet_{k}"] for k in ("pt", "eta", "phi", "e")})
    given = lepton, jets, ak.zip({"pt": klfitter.met_met, "phi": klfitter.met_phi})
    ours = mh.LeptonJetsReconstructor()(*given, btag=klfitter.jet_has_btag > 0, top_mass=172.5)
    theirs = mh.solve_chi_square(*given, btag=klfitter.jet_has_btag > 0)
    assert ak.count(ours.m_tt) == len(klfitter)
    sure = column(ours.prob) > 0.7
    assert (indices("lepton_jets", ours) == indices("lepton_jets", theirs)).all(0)[
        sure
    ].mean() > 0.85
