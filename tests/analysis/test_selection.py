"""The default selection, its choices, and the truth, from files and from NanoEvents."""

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea.nanoevents import DelphesSchema, NanoAODSchema, NanoEventsFactory
from coffea_jobs import branches_in, needs_recent_coffea
from io_files import read_events, sample_columns, write_tree

import monster_hep as mh
from monster_hep.errors import InputError
from monster_hep.io.layout import load_layout

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")


def nanoevents(path, tree="Events", schema=NanoAODSchema, **options):
    return NanoEventsFactory.from_root({str(path): tree}, schemaclass=schema, **options).events()


def read(path, **options):
    (events,) = read_events(path, **options)
    return events


def listed(values):
    return [None if np.isnan(x) or x == -1 else x for x in values.tolist()]


def test_jet_and_tag_counts_use_cleaned_jets(tmp_path):
    columns = sample_columns()
    lepton = {
        name: ak.concatenate([columns[f"Electron_{name}"], columns[f"Muon_{name}"]], axis=1)
        for name in ("pt", "eta", "phi", "mass")
    }
    original = columns["Jet_btag"]
    for name, values in lepton.items():
        columns[f"Jet_{name}"] = ak.concatenate([values, columns[f"Jet_{name}"]], axis=1)
    columns["Jet_btag"] = ak.concatenate([lepton["pt"] > 0, original], axis=1)
    del columns["Jet_origin"]
    path = write_tree(tmp_path / "in.root", columns)

    events = nanoevents(path)
    only = ak.with_name(ak.zip(lepton), "PtEtaPhiMLorentzVector", behavior=events.behavior)[:, 0]
    jets = events.Jet[(events.Jet.delta_r(only) > 0.4) & (events.Jet.pt > 25)]
    expected = (ak.num(jets) >= 4) & (ak.sum(jets.btag, axis=1) >= 2)
    assert 20 < ak.sum(expected) < 200
    cuts = {"min_jets": 4, "min_btags": 2}
    assert ak.array_equal(~ak.is_none(mh.select_objects(events, **cuts).lepton), expected)
    assert (read(path, **cuts).status == 0).tolist() == expected.tolist()


def test_chunks_hold_every_entry_once(tmp_path):
    columns = sample_columns()
    path = write_tree(tmp_path / "in.root", columns, basket=70)
    for size in (33, 70, 150):
        chunks = read_events(path, chunk_size=size)
        assert max(map(len, chunks)) <= size
        assert np.concatenate([c.numbers for c in chunks]).tolist() == columns["event"].tolist()
        jet_pt = np.concatenate([c.jets["pt"] for c in chunks])
        assert jet_pt.tolist() == ak.flatten(columns["Jet_pt"]).tolist()


def test_weights_and_extras(tmp_path):
    columns = sample_columns()
    columns |= {"genWeight": np.linspace(-1, 1, 300), "Jet_score": columns["Jet_pt"] / 500}
    path = write_tree(tmp_path / "in.root", columns)
    options = {"weight": "genWeight", "extras": ("Jet_score", "score", "run")}
    objects = mh.select_objects(nanoevents(path), **options)
    for weight in (objects.weight, read(path, **options).weight):
        np.testing.assert_array_equal(weight, columns["genWeight"])
    assert objects.extras["Jet_score"].tolist() == columns["Jet_score"].tolist()
    assert objects.extras["score"].tolist() == columns["Jet_score"].tolist()
    assert objects.extras["run"].tolist() == columns["run"].tolist()


def test_tagger_and_met_are_never_guessed(tmp_path):
    columns = sample_columns()
    score = ak.where(columns["Jet_btag"], 0.9, -1.0)
    both = write_tree(tmp_path / "both.root", columns | {"Jet_btagPNetB": score})
    with pytest.raises(InputError, match=r"--btag.*btag, btagPNetB"):
        read(both)
    with pytest.raises(InputError, match="btagPNetB:THRESHOLD"):
        read(both, btag="btagPNetB")
    with pytest.raises(InputError, match="the taggers are btag, btagPNetB"):
        read(both, btag="btagDeepB:0.5")
    for btag in ("btag", "Jet_btag", "btagPNetB:0.3", "Jet_btagPNetB > .3"):
        assert (
            read(both, btag=btag).jets["btag"].tolist() == ak.flatten(columns["Jet_btag"]).tolist()
        )

    for field in ("pt", "phi"):
        columns[f"PFMET_{field}"] = columns.pop(f"MET_{field}")
        columns[f"PuppiMET_{field}"] = columns[f"PFMET_{field}"] / 2
    v15 = write_tree(tmp_path / "v15.root", columns)
    for met in (None, "MET"):
        with pytest.raises(InputError, match="PFMET, PuppiMET"):
            read(v15, met=met)
    assert read(v15, met="PuppiMET").columns["met_pt"].tolist() == columns["PuppiMET_pt"].tolist()


def test_only_the_required_branches_are_read(sample_path):
    log = []
    mh.select_objects(nanoevents(sample_path, access_log=log))
    assert branches_in(log) == set(mh.required_branches(sample_path))
    assert not any(name.startswith(("Gen", "Jet_origin")) for name in branches_in(log))
    log.clear()
    mh.truth_neutrino(nanoevents(sample_path, access_log=log))
    assert branches_in(log) == {"GenNu_pt", "GenNu_eta", "GenNu_phi"}


def test_selected_objects_add_to_the_events_own(events, reco):
    objects = mh.select_objects(events)
    w_boson = objects.lepton + reco(**objects.arguments())
    assert (w_boson + events.Jet).mass.tolist() == (w_boson + objects.jets).mass.tolist()


@pytest.mark.parametrize("rows", [slice(0), slice(1), slice(None, 200, 3)])
def test_sliced_events(events, rows):
    whole, part = (mh.select_objects(each, truth="auto") for each in (events, events[rows]))
    for name in ("lepton", "jets", "met", "btag", "truth", "leptonic_b"):
        assert getattr(part, name).tolist() == getattr(whole, name)[rows].tolist()


def test_dask_events_give_the_same_objects_from_the_same_branches(sample_path, events):
    dak = pytest.importorskip("dask_awkward")
    lazy = nanoevents(sample_path, mode="dask")
    objects = mh.select_objects(lazy, min_jets=4)
    assert (
        objects.lepton.compute().tolist() == mh.select_objects(events, min_jets=4).lepton.tolist()
    )
    (needed,) = dak.necessary_columns(objects.lepton).values()
    assert needed == set(mh.required_branches(sample_path))
    label = mh.truth_leptonic_b(lazy, lazy.Jet).compute()
    assert label.tolist() == mh.truth_leptonic_b(events, events.Jet).tolist()


def test_truth_from_named_branches(events, sample_path):
    objects = mh.select_objects(events, truth="GenNu")
    assert listed(read(sample_path, truth="GenNu").truth["b_index"]) == objects.leptonic_b.tolist()
    assert objects.truth.eta.tolist() == events.GenNu.eta.tolist()
    assert mh.truth_neutrino(events).tolist() == objects.truth.tolist()
    labelled = ak.firsts(ak.local_index(events.Jet)[events.Jet.origin == 1])
    assert objects.leptonic_b.tolist() == labelled.tolist()
    backwards = mh.truth_leptonic_b(events, events.Jet[:, ::-1])
    assert backwards.tolist() == (ak.num(events.Jet) - 1 - labelled).tolist()
    with pytest.raises(InputError, match="GenNu_pt"):
        read(sample_path, truth="GenNeutrino")


PROMPT, FROM_TAU = 1 | 1 << 8, 1 << 5
# pdgId, status, mother, flags. A particle's pT is 10 plus its index, and its eta its index.
TOPS = [(6, 62, -1, 0), (-6, 62, -1, 0), (-5, 23, 1, 0), (5, 23, 0, 0), (24, 22, 0, 0)]
RECORDS = {
    "plain": ([(14, 1, 4, PROMPT)], 5),
    "radiating W": ([(24, 51, 4, 0), (22, 1, 4, 0), (24, 52, 5, 0), (12, 1, 7, PROMPT)], 8),
    "copied neutrino": ([(12, 23, 4, PROMPT), (12, 1, 5, PROMPT)], 6),
    "hadron decay too": ([(14, 1, 4, PROMPT), (511, 2, 3, 0), (12, 1, 6, 0)], 5),
    "tau": (
        [(16, 1, 4, PROMPT), (-15, 2, 4, 0), (14, 1, 6, FROM_TAU), (-16, 1, 6, FROM_TAU)],
        np.arcsinh(np.average(np.sinh([5, 7, 8]), weights=[15, 17, 18])),
    ),
    "tau to hadrons": ([(16, 1, 4, PROMPT), (-15, 2, 4, 0), (-16, 1, 6, FROM_TAU)], None),
    "lepton and tau": ([(14, 1, 4, PROMPT), (-24, 22, 1, 0), (-16, 1, 6, PROMPT)], 5),
    "two leptons": ([(14, 1, 4, PROMPT), (-24, 22, 1, 0), (-12, 1, 6, PROMPT)], None),
    "hadronic": ([(2, 23, 4, 0)], None),
    "mothers in a loop": ([(12, 2, 6, 0), (12, 1, 5, 0)], None),
}


@pytest.mark.parametrize("with_flags", [True, False], ids=["by flags", "by ancestry"])
def test_truth_from_a_generator_record(with_flags):
    rows = ak.Array([TOPS + particles for particles, _ in RECORDS.values()])
    place = ak.local_index(rows) * 1.0
    fields = dict(
        zip(("pdgId", "status", "genPartIdxMother", "statusFlags"), ak.unzip(rows), strict=True)
    )
    if not with_flags:
        del fields["statusFlags"]
    events = ak.Array(
        {"GenPart": ak.zip(fields | {"pt": place + 10, "eta": place, "phi": place * 0})}
    )
    expected = [index for _, index in RECORDS.values()]
    assert mh.truth_neutrino(events).eta.tolist() == pytest.approx(expected)

    # The other top's b, padding, a jet near the leptonic b, and a nearer one.
    row = [{"pt": 30.0, "eta": eta, "phi": 0.0} for eta in (2.0, 3.3, 2.9)]
    jets = ak.Array([[row[0], None, *row[1:]]] * len(events))
    assert mh.truth_leptonic_b(events, jets).tolist() == [index and 3 for index in expected]
    assert ak.all(ak.is_none(mh.truth_leptonic_b(events, jets[:, :2])))
    with pytest.raises(InputError, match="jets has 1 events"):
        mh.truth_leptonic_b(events, jets[:1])


def test_nanoaod_truth_agrees_with_coffeas_ancestry(public_dir):
    events = nanoevents(public_dir / "cms_nanoaod_v12_ttbar.root")
    particles = events.GenPart
    from_w = ak.fill_none(abs(particles.distinctParent.pdgId) == 24, False)
    from_w_or_tau = from_w | particles.hasFlags("isDirectPromptTauDecayProduct")
    light = (abs(particles.pdgId) == 12) | (abs(particles.pdgId) == 14)
    expected = ak.firsts(particles[light & from_w & (particles.status == 1)])
    prompt, found = ~ak.is_none(expected), mh.truth_neutrino(events)
    assert found.pt[prompt].tolist() == expected.pt[prompt].tolist()

    is_neutrino = np.isin(ak.flatten(abs(particles.pdgId)), (12, 14, 16)) & ak.flatten(
        from_w_or_tau
    )
    neutrinos = particles[ak.unflatten(is_neutrino, ak.num(particles)) & (particles.status == 1)]
    through_tau = ak.num(neutrinos) == 3
    assert ak.sum(through_tau) > 10
    assert (~ak.is_none(found)).tolist() == (prompt | through_tau).tolist()
    summed = np.hypot(ak.sum(neutrinos.px, axis=1), ak.sum(neutrinos.py, axis=1))
    np.testing.assert_allclose(found.pt[through_tau], summed[through_tau], rtol=1e-4)

    jets = events.Jet[ak.singletons(mh.truth_leptonic_b(events, events.Jet))]
    assert ak.sum(ak.num(jets)) > 100
    assert ak.mean(jets.partonFlavour == 5 * np.sign(expected.pdgId)) > 0.9


@needs_recent_coffea
def test_the_neutrino_of_delphes_objects_adds_to_the_events_own(data_dir, reco):
    events = nanoevents(data_dir / "delphes.root", "Delphes", DelphesSchema)
    neutrino = reco(**mh.select_objects(events).arguments())
    assert ak.all((events.Jet + neutrino).energy > events.Jet.energy)


def test_delphes_truth_agrees_with_a_walk_through_the_record(data_dir):
    path = data_dir / "delphes.root"
    with uproot.open(path) as file:
        names = [f"Particle.{name}" for name in ("PID", "Status", "M1", "Px", "Py")]
        record = [file["Delphes"][name].array(library="np") for name in names]
    expected = []
    for pid, status, mother, px, py in zip(*record, strict=True):
        found = []
        for index in np.flatnonzero(np.isin(abs(pid), (12, 14, 16)) & (status == 1)):
            parent = mother[index]
            while abs(pid[parent]) in (abs(pid[index]), 15):
                parent = mother[parent]
            found += [index] * int(abs(pid[parent]) == 24)
        expected.append(np.hypot(px[found].sum(), py[found].sum()) if len(found) % 2 else None)
    assert 5 < expected.count(None) < 30

    events = nanoevents(path, "Delphes", DelphesSchema)
    np.testing.assert_allclose(
        *(np.array(x, float) for x in (mh.truth_neutrino(events).pt.tolist(), expected)), rtol=1e-4
    )
    objects, truth = mh.select_objects(events, truth="auto"), read(path, truth="auto").truth
    of_lepton = mh.truth_neutrino(events, objects.lepton).pt
    assert listed(truth["neutrino_pt"]) == objects.truth.pt.tolist() == of_lepton.tolist()
    assert (
        of_lepton.tolist() == ak.mask(mh.truth_neutrino(events).pt, objects.lepton.pt > 0).tolist()
    )
    b_index = mh.truth_leptonic_b(events, events.Jet, objects.lepton)
    assert b_index.tolist() == objects.leptonic_b.tolist()
    assert ak.mean(events.Jet[ak.singletons(objects.leptonic_b)].Flavor == 5) > 0.9
    assert mh.select_objects(events).met.pt.tolist() == events.MissingET.MET.tolist()


def delphes_columns(data_dir):
    with uproot.open(data_dir / "delphes.root") as file:
        layout = load_layout("delphes")
        names = [x for table in layout.tables.values() for x in table.needs() if "{" not in x]
        names += ["Jet.BTag", "MissingET.MET", "MissingET.Phi"]
        names += [f"Muon.{name}" for name in ("PT", "Eta", "Phi", "Charge")]
        return {name: file["Delphes"][name].array() for name in names}


def write_delphes(path, columns):
    return write_tree(path, columns, "Delphes")


@pytest.mark.parametrize("name", ["MuonTight", "MuonLoose"])
def test_delphes_muons_under_other_names(data_dir, tmp_path, name):
    columns = {k.replace("Muon", name): x for k, x in delphes_columns(data_dir).items()}
    found, expected = (
        read(write_delphes(tmp_path / "a.root", columns)),
        read(data_dir / "delphes.root"),
    )
    assert found.columns["lepton_is_muon"][found.status == 0].sum() > 10
    assert found.status.tolist() == expected.status.tolist()


@pytest.mark.parametrize("kept", ["leptons and Ws", "final state"])
def test_a_filtered_particle_list_gives_the_right_truth_or_an_error(data_dir, tmp_path, kept):
    columns = delphes_columns(data_dir)
    kind, final = abs(columns["Particle.PID"]), columns["Particle.Status"] == 1
    keep = final if kept == "final state" else (kind >= 11) & (kind <= 16) | (kind == 24)
    columns |= {k: x[keep] for k, x in columns.items() if k.startswith("Particle")}
    path = write_delphes(tmp_path / "a.root", columns)
    if kept == "final state":
        with pytest.raises(InputError, match="filtered list"):
            read(path, truth="auto")
    else:
        found, whole = (read(x, truth="auto").truth for x in (path, data_dir / "delphes.root"))
        assert listed(found["neutrino_pt"]) == listed(whole["neutrino_pt"])
