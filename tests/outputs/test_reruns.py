"""However a run is repeated, a folder holds each event once, made one way."""

import os
import random
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import awkward as ak
import coffea.util
import numpy as np
import pytest
from coffea.processor import IterativeExecutor, Runner
from coffea_jobs import open_events
from io_files import read_output, sample_columns, write_tree

import monster_hep as mh
from monster_hep.atomic import locked

pytestmark = pytest.mark.filterwarnings("ignore:Performed attempt")

SIZE = 30
STORED = Path(__file__).parents[1] / "stored" / "outputs_0.1.0.zip"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_part(path, part):
    return write_tree(Path(path), sample_columns(SIZE * part, SIZE * (part + 1)))


def numbers_of(parts):
    return sorted(n for p in parts for n in sample_columns(SIZE * p, SIZE * (p + 1))["event"])


def apply(files, output="out", *, chunk=100, reco=None, **read):
    return mh.apply(files, f"{output}/", read=mh.ReadOptions(**read), reco=reco, chunk_size=chunk)


def process(files, output="out", *, chunk=100, reco=None, cache=None, **read):
    options = {"chunksize": chunk, "metadata_cache": {} if cache is None else cache}
    executor = IterativeExecutor(status=False)
    if hasattr(executor, "retries"):  # the oldest coffea has none
        executor.retries = 0
    runner = Runner(executor, schema=mh.NeutrinoSchema, **options)
    fileset = {"ttbar": {"files": dict.fromkeys(map(str, files), "Events")}}
    try:
        return runner(fileset, mh.NeutrinoProcessor(reco, output=output, **read))["ttbar"]
    except Exception as error:
        raise error.__cause__ or error from None


def contents(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def held(folder="out"):
    parts = [read_output(path) for path in sorted(contents(folder))]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def change_the_inputs(chance, files):
    """Add, rename, link or copy an input; ``files`` has the part that each name holds."""
    name = f"in/{chance.choice(['', 'x/', 'y/'])}{chance.choice('abcd')}.root"
    action, old = chance.choice(["add", "add", "rename", "link", "copy"]), chance.choice([*files])
    if name in files:
        return
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if action == "add":
        files[name] = max(files.values()) + 1
        write_part(name, files[name])
    else:
        {"rename": os.rename, "link": os.link, "copy": shutil.copy}[action](old, name)
        files[name] = files.pop(old) if action == "rename" else files[old]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("run", [apply, process])
def test_random_reruns(run, seed, reco, objects):
    chance, files, done, outcomes = random.Random(seed), {"in/a.root": 0}, set(), []
    write_part("in/a.root", 0)
    choices = [
        {"reco": reco},
        {"reco": reco, "min_jets": 4},
        {"reco": mh.NeutrinoReconstructor(estimator="component")},
        {"reco": mh.NeutrinoReconstructor("paper")},
    ]
    current = choices[0]
    for _ in range(12):
        change_the_inputs(chance, files)
        names = chance.sample([*files], chance.choice([len(files), chance.randint(1, len(files))]))
        spelt = [chance.choice([name, Path(name).absolute(), f"in/../{name}"]) for name in names]
        choice, before = chance.choice([current, current, *choices]), contents()
        try:
            run(spelt, chunk=chance.choice([7, 16, 100]), **choice)
        except mh.InputError:
            assert contents() == before
            outcomes.append("refused")
            continue
        outcomes.append("done")
        current, done = choice, done | {files[name] for name in names}
        rows = held()
        assert sorted(rows["event"]) == numbers_of(done)
        entry = {number: place for place, number in enumerate(sample_columns(0, 600)["event"])}
        places = [entry[number] for number in rows["event"]]
        valid = ak.to_numpy(ak.num(objects["jets"])[places] >= choice.get("min_jets", 0))
        assert not (rows["Neutrino_valid"] & ~valid).any()
        assert rows["Neutrino_valid"].mean() > (0.3 if "min_jets" in choice else 0.99)
        expected = ak.to_numpy(choice["reco"](**objects).pt)[places]
        used = rows["Neutrino_valid"]
        np.testing.assert_allclose(rows["Neutrino_pt"][used], expected[used], rtol=2e-3)
    assert outcomes.count("done") >= 3


@pytest.mark.parametrize("run", [apply, process])
def test_an_input_that_was_replaced_is_remade_or_refused(run):
    run([write_part("a.root", 0)])
    write_part("a.root", 1)
    if run is process:
        with pytest.raises(mh.InputError, match="made from an earlier"):
            run(["a.root"])
    else:
        run(["a.root"])
    assert sorted(held()["event"]) == numbers_of([run is apply])


@pytest.mark.parametrize(("first", "second"), [(apply, process), (process, apply)])
def test_the_two_interfaces_do_not_double_each_other(first, second):
    first([write_part("a.root", 0)])
    with pytest.raises(mh.InputError, match="already holds"):
        second(["a.root"])
    assert sorted(held()["event"]) == numbers_of([0])


def test_a_range_of_entries_may_grow_but_not_move():
    def run(*steps, **span):
        about = {"object_path": "Events", "steps": list(steps) or None}
        mh.apply({"ttbar": {"files": {"a.root": about}}}, "out/", **span)

    write_part("a.root", 0)
    run(entry_stop=10)
    for steps, span in (([], {"entry_start": 10}), ([[10, 20]], {}), ([[0, 5], [6, 20]], {})):
        with pytest.raises(mh.InputError, match="holds other entries"):
            run(*steps, **span)
    run([0, 20])
    run()
    assert sorted(held()["event"]) == numbers_of([0])


def test_a_named_output_in_the_folder_is_not_doubled():
    mh.apply(write_part("a.root", 0), "out/all.root")
    apply([write_part("b.root", 1)])
    with pytest.raises(mh.InputError, match="already holds"):
        apply(["a.root", "b.root"])
    assert sorted(held()["event"]) == numbers_of([0, 1])


def test_an_input_replaced_during_a_run_is_not_spliced(reco, monkeypatch):
    write_part("a.root", 0)
    solve = type(reco).solve_together

    def replacing(self, *arguments, **options):
        write_part("new.root", 1).replace("a.root")
        return solve(self, *arguments, **options)

    monkeypatch.setattr(type(reco), "solve_together", replacing)
    with pytest.raises(mh.InputError, match="replaced"):
        apply(["a.root"], chunk=10)
    assert not contents()
    with pytest.raises(mh.InputError, match="replaced"):
        process(["a.root"], None, chunk=10)


def test_chunks_that_coffea_planned_for_an_earlier_file():
    cache = {}
    process([write_part("a.root", 0)], None, cache=cache)
    result = process([write_part("a.root", 1)], None, cache=cache)
    assert sorted(result["rows"].to_awkward().event) == numbers_of([1])
    write_tree(Path("a.root"), sample_columns(0, 2 * SIZE))
    with pytest.raises(mh.InputError, match="metadata_cache"):
        process(["a.root"], None, cache=cache)


def test_a_file_named_twice_counts_once_in_every_sum():
    once = process([write_part("a.root", 0)], None)
    Path("link.root").symlink_to("a.root")
    twice = process(["link.root", "a.root"], None, chunk=7)
    assert (twice["counts"], twice["sum_of_weights"]) == ({"ok": SIZE}, SIZE)
    assert twice["rows"].sources == ["link.root:Events"]
    assert twice["histograms"]["pz"] == once["histograms"]["pz"]


def test_two_runs_at_once():
    files = [write_part(f"{part}.root", part) for part in range(2)]
    Path("out").mkdir()
    with locked(Path("out"), wait=False), ThreadPoolExecutor(1) as other:
        assert "another run" in str(other.submit(apply, files).exception())
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda chunk: process(files, chunk=chunk), [7, 11]))
    assert sorted(held()["event"]) == numbers_of([0, 1])


def test_another_selection_function_is_noticed_by_its_rows():
    least = [20]

    def select(events):
        muon = ak.firsts(events.Muon)
        return mh.Objects(muon.mask[muon.pt > least[0]], events.Jet, events.MET, events.Jet.btag)

    process([write_part("a.root", 0)], select=select)
    least[0] = 60
    with pytest.raises(mh.InputError, match="other results"):
        process(["a.root"], select=select)


@pytest.mark.parametrize(("folder", "run"), [("apply", apply), ("processor", process)])
@pytest.mark.parametrize("names", [["a"], ["more/b"], ["a", "more/b"]])
def test_a_folder_of_release_0_1(folder, run, names):
    zipfile.ZipFile(STORED).extractall()
    before, expected = contents(folder), sample_columns(0, 40)["event"].tolist()
    opened = ak.concatenate([open_events(path) for path in sorted(before)])
    assert opened.event.tolist() == expected
    assert ak.all(opened.Neutrino.dp68 > 0)
    assert ak.count(opened.Neutrino.pz) == 40
    assert all(mh.read_metadata(path)["version"] == "0.1.0" for path in before)
    with pytest.raises(mh.InputError, match="choose another folder"):
        run([f"inputs/{name}.root" for name in names], folder)
    assert contents(folder) == before


def test_a_saved_result_of_release_0_1():
    zipfile.ZipFile(STORED).extractall()
    result = coffea.util.load("result.coffea")["ttbar"]
    rows = result["rows"].to_awkward()
    assert rows.event.tolist() == sample_columns(0, 40)["event"].tolist()
    np.testing.assert_allclose(rows.Neutrino_pt, held("apply")["Neutrino_pt"], rtol=1e-5)
    assert result["histograms"]["pt"]["network", :].sum(flow=True).value == 40
