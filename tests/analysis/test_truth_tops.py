"""The true ttbar event, from branches, generator records and users' layouts."""

import awkward as ak
import h5py
import numpy as np
import pytest
import uproot
from coffea.nanoevents import DelphesSchema, NanoEventsFactory
from coffea_jobs import CMS_BTAG, CMS_FILE, open_events
from io_files import write_tree
from plain_events import column, distance, tree
from top_events import MODELS, TRUTH, arguments_for, assert_same_event, indices, p4, true_event

import monster_hep as mh

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")


@pytest.mark.parametrize("mode", ["virtual", "dask"])
@pytest.mark.parametrize("model", MODELS)
def test_named_branches(model, mode):
    found = mh.truth_tops(open_events(mh.sample_path(model), mode=mode))
    assert_same_event(model, found.compute() if mode == "dask" else found, true_event(model))


def test_indices_count_the_jets_that_are_passed(events):
    jets = events.Jet[events.Jet.pt > 40][:, ::-1]
    found = mh.truth_tops(events, jets)
    for name, origin in (("b_lep_index", 1), ("b_had_index", 2), ("q1_index", 3)):
        assert set(ak.flatten(jets.origin[ak.singletons(found[name])]).tolist()) == {origin}


def walked(particles, jets):
    """The tops by sign, and the jet of each quark by its mother's number; with plain loops."""
    tops = {np.sign(p["id"]): p for p in particles if abs(p["id"]) == 6}
    quarks = [
        (particles[p["mother"]]["id"], p)
        for p in particles
        if abs(p["id"]) <= 5 and p["status"] == 23 and abs(particles[p["mother"]]["id"]) in (6, 24)
    ]

    def apart(a, b):
        return np.hypot(a["eta"] - b["eta"], (a["phi"] - b["phi"] + np.pi) % (2 * np.pi) - np.pi)

    matched = {}
    for mother, quark in quarks:
        own = [
            k
            for k, jet in enumerate(jets)
            if [q for _, q in quarks if apart(q, jet) < 0.4] == [quark]
        ]
        matched.setdefault(mother, set()).add(
            min(own, key=lambda k: apart(quark, jets[k]), default=None)
        )
    return tops, matched


def assert_follows_the_record(found, particles, jets):
    checked = 0
    for ours, record, own_jets in zip(
        found.tolist(), particles.tolist(), jets.tolist(), strict=True
    ):
        if ours is None:
            continue
        tops, matched = walked(record, own_jets)
        sign = min(tops, key=lambda sign: abs(tops[sign]["phi"] - ours["leptonic_top"]["phi"]))
        assert 24 * sign not in matched
        for name, top in (("leptonic_top", tops[sign]), ("hadronic_top", tops[-sign])):
            assert (ours[name]["pt"], ours[name]["mass"]) == pytest.approx((top["pt"], top["mass"]))
        assert {ours["b_lep_index"]} == matched.get(6 * sign, {None})
        assert {ours["b_had_index"]} == matched.get(-6 * sign, {None})
        assert {ours["q1_index"], ours["q2_index"]} == matched.get(-24 * sign, {None})
        checked += 1
    assert checked > 0.5 * len(found)


def test_nanoaod(public_dir):
    events = open_events(public_dir / CMS_FILE)
    fields = {"id": "pdgId", "status": "status", "mother": "genPartIdxMother"} | {
        k: k for k in ("pt", "eta", "phi", "mass")
    }
    particles = ak.zip({ours: events.GenPart[theirs] for ours, theirs in fields.items()})
    jets = ak.zip({"eta": events.Jet.eta, "phi": events.Jet.phi})
    assert_follows_the_record(found := mh.truth_tops(events), particles, jets)
    objects = mh.select_objects(events, model="lepton_jets", btag=CMS_BTAG, truth="auto")
    both = ~ak.is_none(objects.truth) & ~ak.is_none(found)
    assert_same_event("lepton_jets", objects.truth[both], found[both])


def test_delphes(data_dir):
    path = str(data_dir / "delphes.root")
    events = NanoEventsFactory.from_root({path: "Delphes"}, schemaclass=DelphesSchema).events()
    with uproot.open(path) as file:
        names = {
            "id": "PID",
            "status": "Status",
            "mother": "M1",
            "pt": "PT",
            "eta": "Eta",
            "phi": "Phi",
            "mass": "Mass",
        }
        particles = ak.zip(
            {k: file[f"Delphes/Particle/Particle.{x}"].array() for k, x in names.items()}
        )
        jets = ak.zip({k: file[f"Delphes/Jet/Jet.{names[k]}"].array() for k in ("eta", "phi")})
    assert_follows_the_record(mh.truth_tops(events), particles, jets)


def test_a_record_with_two_leptons(tmp_path):
    """The bundled truth as a record: two tops, their Ws and bs, the leptons and the neutrinos."""
    columns = ak.unzip(tree(mh.sample_path("dilepton")), how=dict)
    true, leptons = true_event("dilepton"), arguments_for("dilepton")["lepton"]
    jets = p4(arguments_for("dilepton")["jets"])
    listed = []
    for sign, top, nu, b in (
        (1, "top", "neutrino", "b_index"),
        (-1, "antitop", "antineutrino", "bbar_index"),
    ):
        lepton, first = p4(leptons[leptons.charge == sign][:, 0]), len(listed)
        quark = {
            k: ak.fill_none(ak.firsts(getattr(jets, k)[ak.singletons(true[b])]), 9)
            for k in ("pt", "eta", "phi", "mass")
        }
        listed += [
            (6 * sign, 62, -1, true[top]),
            (24 * sign, 22, first, lepton),
            (5 * sign, 23, first, ak.zip(quark)),
        ]
        listed += [(-11 * sign, 1, first + 1, lepton), (12 * sign, 1, first + 1, true[nu])]
    kept = {k: x for k, x in columns.items() if not k.startswith(("n", "Gen", "Jet_origin"))}
    for place, name in enumerate(("pdgId", "status", "genPartIdxMother")):
        kept[f"GenPart_{name}"] = ak.from_regular(
            np.tile([x[place] for x in listed], (len(true), 1))
        )
    for name in ("pt", "eta", "phi", "mass"):
        kept[f"GenPart_{name}"] = ak.from_regular(
            np.stack([getattr(x[3], name) for x in listed], 1)
        )
    events = open_events(write_tree(tmp_path / "record.root", kept))
    selected = mh.select_objects(events, model="dilepton", truth="auto")
    for found in (
        mh.truth_tops(events, dilepton=True),
        mh.truth_tops(events, lepton=leptons),
        selected.truth,
    ):
        assert_same_event("dilepton", found, true, flips=10)  # b jets that lie within 0.4


def test_events_without_tops_are_refused(tmp_path):
    columns = {k: tree()[k] for k in tree().fields if not k.startswith(("n", "GenTop"))}
    path = write_tree(tmp_path / "no_tops.root", columns)
    with pytest.raises(mh.InputError, match="leptonic_top"):
        mh.truth_tops(open_events(path))
    with pytest.raises(mh.InputError, match=r"\[targets.leptonic_top\]"):
        mh.train(path, tmp_path / "model.monster", init="lepton_jets")


def test_a_users_layout(tmp_path):
    renamed = {
        f"my{k}": tree()[k] * (1000 if k.endswith(("_pt", "_mass")) else 1)
        for k in tree().fields
        if k[0] != "n"
    }

    def table(name, branch, *more):
        lines = [
            f'{k} = "my{branch}_{k}"'
            for k in ("pt", "eta", "phi", "mass")
            if f"my{branch}_{k}" in renamed
        ]
        return "\n".join([f"[{name}]", *lines, *more])

    tables = [table(name.lower(), name) for name in ("Electron", "Muon", "MET")]
    tables += [table("jets", "Jet", 'btag = "myJet_btag"'), table("truth", "GenNu")]
    tables += [table(f"targets.{k}", x) for k, x in TRUTH["lepton_jets"].items() if "top" in k]
    roles = {"b_lep": 1, "b_had": 2, "q1": 3, "q2": 3}
    tables += [f'[targets.{role}]\njet = "myJet_origin == {code}"' for role, code in roles.items()]
    (layout := tmp_path / "layout.toml").write_text("\n".join(['units = "MeV"', *tables]))
    path = write_tree(tmp_path / "own.root", renamed)
    found, expected = (
        mh.evaluate(
            file, read=mh.ReadOptions(layout=name), models="lepton_jets"
        ).comparison.tops.summary
        for file, name in ((path, layout), (mh.sample_path(), None))
    )
    for key, figure in expected["lepton_jets"].items():
        assert found["lepton_jets"][key].value == pytest.approx(figure.value, rel=5e-3)


def test_the_hdf5_files_of_nu2_flows(tmp_path):
    arguments, true = arguments_for("dilepton", 300), true_event("dilepton", 300)

    def compound(**columns):
        return np.rec.fromarrays(
            [np.asarray(x, "f4") for x in columns.values()], names=list(columns)
        )

    def momenta(vectors, size):
        values = {k: getattr(p4(vectors), k) for k in ("pt", "eta", "phi", "energy")}
        return {k: ak.fill_none(ak.pad_none(x, size, clip=True), 0) for k, x in values.items()}

    leptons, tags = (
        arguments["lepton"],
        ak.fill_none(ak.pad_none(arguments["btag"], 14, clip=True), False),
    )
    neutrinos = {
        k: np.stack([getattr(true[x], k) for x in ("neutrino", "antineutrino")], 1)
        for k in ("pt", "eta", "phi")
    }
    with h5py.File(path := tmp_path / "test.h5", "w") as file:
        file["delphes/leptons"] = compound(
            **momenta(leptons, 2), charge=leptons.charge, type=0 * leptons.pt
        )
        file["delphes/jets"] = compound(**momenta(arguments["jets"], 14), is_tagged=tags)
        file["delphes/MET"] = compound(MET=arguments["met"].pt, phi=arguments["met"].phi)
        file["delphes/neutrinos"] = compound(PDGID=np.tile([12, -12], (300, 1)), **neutrinos)
    expected = mh.DileptonReconstructor()(**arguments)
    mh.apply(path, tmp_path / "out.root", reco=mh.DileptonReconstructor())
    found = open_events(tmp_path / "out.root").TTbar
    assert (indices("dilepton", found) == indices("dilepton", expected)).mean() > 0.99
    assert np.median(abs(column(found.m_tt / expected.m_tt) - 1)) < 1e-3
    evaluation = mh.evaluate(path, models="dilepton")
    p68 = np.quantile(distance(expected.antineutrino, true.antineutrino), 0.68)
    assert evaluation.comparison.accuracy["dilepton"]["antineutrino_p68"].value == pytest.approx(
        p68, rel=0.02
    )
    evaluation.write_html(tmp_path / "report.html")
