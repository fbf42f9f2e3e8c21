"""The same events give the same neutrinos in every format and layout."""

import awkward as ak
import h5py
import numpy as np
import pytest
import uproot
import vector
from io_files import assert_same_rows, read_events, read_output, run_cli, sample_columns, write_tree

import monster_hep as mh
from monster_hep.errors import InputError

NTUPLE = """\
tree = "nominal"
units = "MeV"

[ids]
event = "eventNumber"

[lepton]
px = "lep_px"
py = "lep_py"
pz = "lep_pz"
energy = "lep_e"
is_muon = "abs(lep_id) == 13"
min_pt = 15

[jets]
px = "jet_px"
py = "jet_py"
pz = "jet_pz"
energy = "jet_e"
btag = "jet_bin >= 3"

[met]
px = "met_px"
py = "met_py"
"""


def vectors(columns, *names):
    fields = {
        field: ak.concatenate([columns[f"{name}_{field}"] for name in names], axis=1)
        for field in ("pt", "eta", "phi", "mass")
    }
    return vector.zip({name: ak.values_astype(values, "f8") for name, values in fields.items()})


def run(path, **options):
    output = path.with_name("out.root")
    mh.apply(path, output, read=mh.ReadOptions(**options))
    return read_output(output)


@pytest.fixture(scope="module")
def columns():
    return sample_columns()


@pytest.fixture(scope="module")
def expected(columns, tmp_path_factory):
    return run(write_tree(tmp_path_factory.mktemp("plain") / "in.root", columns))


@pytest.fixture(scope="module")
def ntuple(columns, tmp_path_factory):
    lepton, jets = vectors(columns, "Electron", "Muon")[:, 0], vectors(columns, "Jet")
    branches = {
        "eventNumber": columns["event"],
        "lep_id": np.where(ak.num(columns["Muon_pt"]) == 1, -13, 11),
        "jet_bin": ak.where(columns["Jet_btag"], 4, 1),
        "met_px": 1000 * columns["MET_pt"] * np.cos(columns["MET_phi"]),
        "met_py": 1000 * columns["MET_pt"] * np.sin(columns["MET_phi"]),
        "met_sigma": np.full(len(lepton), 30_000.0),
    }
    for name in ("px", "py", "pz", "e"):
        branches[f"lep_{name}"] = 1000 * getattr(lepton, name)
        branches[f"jet_{name}"] = 1000 * getattr(jets, name)
    return write_tree(tmp_path_factory.mktemp("ntuple") / "in.root", branches, "nominal")


def layout_file(tmp_path, text, encoding="utf-8"):
    (tmp_path / "layout.toml").write_bytes(text.encode(encoding))
    return tmp_path / "layout.toml"


def test_rntuple(columns, expected, tmp_path):
    with uproot.recreate(tmp_path / "in.root") as file:
        file.mkrntuple("Events", columns)
    assert_same_rows(run(tmp_path / "in.root"), expected)


@pytest.mark.parametrize("row_group_size", [70, 1000])
def test_parquet_in_chunks_and_ranges(columns, expected, tmp_path, row_group_size):
    path, output = tmp_path / "in.parquet", tmp_path / "out.root"
    ak.to_parquet(ak.Array(columns), path, row_group_size=row_group_size)
    mh.apply(path, output, chunk_size=50, entry_start=75, entry_stop=222)
    assert_same_rows(read_output(output), {name: rows[75:222] for name, rows in expected.items()})


def test_parquet_with_nested_and_padded_jets(columns, expected, tmp_path):
    flat = {name: values for name, values in columns.items() if not name.startswith("Jet_")}
    jets = ak.zip({name[4:]: columns[name] for name in columns.keys() - flat.keys()})
    ak.to_parquet(ak.Array({**flat, "Jet": ak.pad_none(jets, 12)}), tmp_path / "in.parquet")
    assert_same_rows(run(tmp_path / "in.parquet"), expected)


@pytest.mark.parametrize(("shape", "truth"), [((-1,), "neutrinos"), ((-1, 1), "truth_neutrinos")])
def test_nuflows_hdf5_equals_root(columns, expected, tmp_path, shape, truth):
    def table(**fields):
        return np.rec.fromarrays([np.asarray(v, "f8") for v in fields.values()], names=list(fields))

    def padded(values):
        return ak.fill_none(ak.pad_none(values * 1.0, 14, clip=True), 0)

    lepton, jets = vectors(columns, "Electron", "Muon")[:, 0], vectors(columns, "Jet")
    names = ("pt", "eta", "phi", "energy")
    with h5py.File(tmp_path / "test.h5", "w") as file:
        file["delphes/MET"] = table(MET=columns["MET_pt"], phi=columns["MET_phi"])
        file["delphes/leptons"] = table(
            **{name: getattr(lepton, name) for name in names}, type=ak.num(columns["Muon_pt"])
        ).reshape(shape)
        file["delphes/jets"] = table(
            **{name: padded(getattr(jets, name)) for name in names},
            is_tagged=padded(columns["Jet_btag"]),
        )
        neutrinos = table(**{name: columns[f"GenNu_{name}"] for name in names[:3]})
        file[f"delphes/{truth}"] = neutrinos.reshape(shape)

    assert_same_rows(run(tmp_path / "test.h5"), expected, ids=False)
    (events,) = read_events(tmp_path / "test.h5", truth="auto")
    assert events.numbers is None
    assert ak.all(events.truth["neutrino_pt"] == columns["GenNu_pt"])
    assert ak.all(events.columns["lepton_is_muon"] == (ak.num(columns["Muon_pt"]) == 1))


def test_cartesian_ntuple_in_mev(ntuple, expected, tmp_path):
    rows = run(ntuple, layout=layout_file(tmp_path, NTUPLE))
    assert_same_rows(rows, expected, ids=False)
    np.testing.assert_array_equal(rows["event"], expected["event"])


def test_a_resolution_branch_is_in_the_files_units(ntuple, tmp_path):
    layout = layout_file(tmp_path, NTUPLE)
    told = run(ntuple, layout=layout, met_resolution=30)
    assert_same_rows(run(ntuple, layout=layout, met_resolution="met_sigma"), told)


def test_mev_read_as_gev_is_an_error(ntuple, tmp_path):
    with pytest.raises(InputError, match="MeV"):
        run(ntuple, layout=layout_file(tmp_path, NTUPLE.replace('units = "MeV"', "")))


def test_windows_and_loose_typing_read_the_same(ntuple, expected, tmp_path):
    text = NTUPLE.replace("[jets]", "[ Jets ]").replace('units = "MeV"', "UNITS='mev '")
    text = text.replace("min_pt = 15", 'Min-Pt = "15"').replace("jet_bin >= 3", " jet_bin>=3.0")
    layout = layout_file(tmp_path, text.replace("\n", " \r\n"), "utf-8-sig")
    assert_same_rows(run(ntuple, layout=layout), expected, ids=False)


def test_cuts_on_events_leptons_and_jets(ntuple, columns, tmp_path):
    text = 'cuts = "met_px > 0"\n' + NTUPLE.replace("min_pt = 15", 'cuts = ["lep_id < 0"]')
    layout = layout_file(tmp_path, text.replace("[jets]", '[jets]\ncuts = ["jet_bin != 1"]'))
    rows = run(ntuple, layout=layout)
    passes = (np.cos(columns["MET_phi"]) > 0) & (ak.num(columns["Muon_pt"]) == 1)
    np.testing.assert_array_equal(rows["Neutrino_valid"], passes)
    # The index counts the file's jets, so it must land on one that passed the cut.
    index = rows["Neutrino_b_index"]
    assert (index >= 0).sum() > 20
    assert ak.all(columns["Jet_btag"][np.flatnonzero(index >= 0), index[index >= 0]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("min_pt", "minimum_pt", "lepton: unknown key 'minimum_pt'.*min_pt"),
        ("[met]", "[mets]", "unknown key 'mets'"),
        ("min_pt = 15", "min_pt = 15\nMIN_PT = 20", "min_pt is given twice"),
        ("min_pt = 15", 'min_pt = "15,5"', "min_pt must be a valid number"),
        ('"MeV"', '"TeV"', "'GeV' or 'MeV'"),
        ('pz = "lep_pz"', 'eta = "lep_pz"', "give pt, eta, phi or px, py, pz"),
        ('energy = "jet_e"', "", "give mass or energy"),
        ('"jet_px"', '"jets_px"', "no branch 'jets_px'; the nearest are jet_px"),
        ('"nominal"', '"Nominal"', "no tree 'Nominal'.*nominal"),
        ('"jet_px"', "jet_px", "line 16"),
        ("jet_bin >= 3", "jet_bin", "values other than 0 and 1"),
        ("jet_bin >= 3", "lep_id >= 3", "different numbers of values"),
        ('"met_px"', '"jet_px"', "several values in an event"),
        ("jet_bin >= 3", "jet_bin > len('abc')", "cannot read the cut"),
    ],
)
def test_a_wrong_layout_names_its_fault(ntuple, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        run(ntuple, layout=layout_file(tmp_path, NTUPLE.replace(old, new)))


def test_an_edited_layout_remakes_the_output(ntuple, tmp_path):
    first = run(ntuple, layout=layout_file(tmp_path, NTUPLE))
    second = run(ntuple, layout=layout_file(tmp_path, NTUPLE.replace("= 15", "= 40")))
    assert 0 < second["Neutrino_valid"].sum() < first["Neutrino_valid"].sum()


def test_utf16_is_refused_clearly(ntuple, tmp_path):
    with pytest.raises(InputError, match="save it as UTF-8"):
        run(ntuple, layout=layout_file(tmp_path, NTUPLE, "utf-16"))


def test_the_drafted_layout_runs_once_it_has_a_tagger(ntuple, expected, tmp_path):
    draft = mh.inspect(ntuple).toml
    assert draft in run_cli("inspect", ntuple).output
    rows = run(ntuple, layout=layout_file(tmp_path, draft), btag="jet_bin >= 3")
    assert_same_rows(rows, expected, ids=False)


@pytest.mark.parametrize("cut", ['"a or b > 1"', '"a || b>1"', '["a", "gone", "b > 1"]'])
def test_a_cut_may_have_alternatives(cut, tmp_path):
    number = np.arange(300)
    path = write_tree(tmp_path / "a.root", sample_columns() | {"a": number < 9, "b": number % 3})
    text = f'base = "nanoaod"\ncuts = [{cut}]\noptional = ["gone"]'
    valid = run(path, layout=layout_file(tmp_path, text))["Neutrino_valid"]
    np.testing.assert_array_equal(valid, (number < 9) | (number % 3 > 1))
