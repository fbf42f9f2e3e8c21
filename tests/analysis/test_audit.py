"""Wrong input is judged from the sample, and a wild event costs only itself."""

import itertools

import awkward as ak
import numpy as np
import pytest
from coffea_jobs import run
from io_files import read_output, run_cli, sample_columns, write_tree

import monster_hep as mh

pytestmark = pytest.mark.filterwarnings("ignore:Performed attempt")

GROUPS = {"lepton": ("Electron", "Muon"), "jets": ("Jet",), "met": ("MET",)}
SUBSETS = [names for size in (1, 2, 3) for names in itertools.combinations(GROUPS, size)]


def apply(paths, chunk, **read):
    output = paths[0].with_name("rows.root")
    return mh.apply(paths, output, read=mh.ReadOptions(**read), chunk_size=chunk).counts


def process(paths, chunk, **read):
    try:
        return run(mh.NeutrinoProcessor(**read), *paths, chunksize=chunk)["counts"]
    except Exception as error:
        raise error.__cause__ or error from None


@pytest.fixture(params=[(apply, 1), (apply, 100), (process, 1), (process, 100)])
def counts(request, tmp_path):
    """The outcomes of some files' events, by either interface, in chunks of one or whole."""

    def count(*files, **read):
        paths = [write_tree(tmp_path / f"{n}.root", columns) for n, columns in enumerate(files)]
        return request.param[0](paths, request.param[1], **read)

    return count


def scaled(columns, groups, factor):
    names = [f"{x}_{size}" for group in groups for x in GROUPS[group] for size in ("pt", "mass")]
    return {name: values * factor if name in names else values for name, values in columns.items()}


@pytest.mark.parametrize("groups", [("jets",), ("met",), tuple(GROUPS)])
def test_a_file_in_other_units_is_refused(counts, groups):
    with pytest.raises(mh.InputError, match=rf"{groups[-1]}.*MeV"):
        counts(scaled(sample_columns(0, 8), groups, 1000))


@pytest.mark.parametrize("groups", SUBSETS)
@pytest.mark.parametrize(("units", "factor"), [("GeV", 1000), ("MeV", 0.001)])
def test_a_call_in_other_units_names_what_is_off(reco, objects, groups, units, factor):
    for name in GROUPS:
        size = (1000 if units == "MeV" else 1) * (factor if name in groups else 1)
        record = objects[name]
        fields = [x for x in ("pt", "eta", "phi", "mass") if x in record.fields]
        objects[name] = ak.zip({x: record[x] * size ** (x in ("pt", "mass")) for x in fields})
    with pytest.raises(mh.InputError) as caught:
        reco(**objects, units=units)
    named = str(caught.value).partition(" is ")[0]
    assert tuple(name for name in GROUPS if name in named) == groups


def test_one_wild_event_costs_only_itself(counts):
    factor = np.where(np.arange(8) == 0, 1000, 1)
    assert counts(scaled(sample_columns(0, 8), GROUPS, factor)) == {"ok": 7, "bad_lepton": 1}


@pytest.mark.parametrize("placeholder", [-1.0, -999.0, 0.0, np.nan])
def test_a_tagger_that_was_never_filled(tmp_path, placeholder):
    columns = sample_columns(0, 8)
    columns["Jet_score"] = ak.full_like(columns["Jet_pt"], placeholder)
    for interface, chunk in itertools.product([apply, process], [1, 100]):
        with pytest.raises(mh.InputError, match="Jet_score holds nothing but placeholders"):
            interface([write_tree(tmp_path / "a.root", columns)], chunk, btag="score:0.3")


def test_a_run_that_reconstructs_nothing(counts):
    columns = sample_columns(0, 8)
    with pytest.raises(mh.InputError, match=r"none of the selected.*8 bad met"):
        counts(columns | {"MET_phi": columns["MET_phi"] * np.nan})


def test_a_variance_as_the_resolution(counts):
    with pytest.raises(mh.InputError, match="met_covariance"):
        counts(sample_columns(0, 8) | {"spread": np.full(8, 480.0)}, met_resolution="spread")


@pytest.mark.parametrize("more", ["Muon_tightId", "Electron_cutBased"])
def test_files_that_would_get_different_cuts(counts, more):
    second = sample_columns(8, 16)
    second[more] = ak.ones_like(second[f"{more.partition('_')[0]}_charge"])
    with pytest.raises(mh.InputError, match=f"differ.*{more}"):
        counts(sample_columns(0, 8), second)


def test_files_of_which_one_has_weights(tmp_path):
    weighted = write_tree(tmp_path / "a.root", sample_columns(0, 8) | {"genWeight": np.ones(8)})
    with pytest.raises(mh.InputError, match="differ in their weight"):
        process([weighted, write_tree(tmp_path / "b.root", sample_columns(8, 16))], 100)


def test_an_option_that_takes_one_value_is_not_repeated(sample_path, tmp_path):
    options = ["--min-jets", 4, "--min-jets", 2]
    result = run_cli("apply", sample_path, "-o", tmp_path / "rows.root", *options)
    assert (result.exit_code, "--min-jets is given more than once" in result.output) == (1, True)


def test_made_up_ids_differ_between_files_and_agree_between_interfaces(tmp_path, monkeypatch):
    monkeypatch.setattr(mh.NeutrinoSchema, "error_missing_event_ids", False)
    ids, columns = ("run", "luminosityBlock", "event"), sample_columns(0, 8)
    bare = {name: values for name, values in columns.items() if name not in ids}
    paths = [write_tree(tmp_path / f"{name}.root", bare) for name in "ab"]
    apply(paths, 3)
    with pytest.warns(RuntimeWarning, match="event_ids"):
        processed = run(mh.NeutrinoProcessor(), *paths, chunksize=5)["rows"].to_awkward()
    applied = read_output(tmp_path / "rows.root")
    assert len(set(zip(*(applied[name] for name in ids), strict=True))) == 16
    assert [applied[name].tolist() for name in ids] == [processed[name].tolist() for name in ids]
