"""Every coffea executor gives the same answer, on real worker processes."""

import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import awkward as ak
import pytest
import uproot
from coffea.processor import DaskExecutor, FuturesExecutor, IterativeExecutor
from coffea_jobs import (
    CMS_BTAG,
    CMS_FILE,
    DiesOnce,
    assert_same_histograms,
    assert_same_rows,
    open_events,
    report_sessions,
    run,
    run_snippet,
    snippet,
)
from distributed import Client, LocalCluster

import monster_hep as mh


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as workers:
        yield workers


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture
def executor(request):
    if request.param == "dask":
        return DaskExecutor(client=request.getfixturevalue("client"), status=False)
    if request.param == "futures":
        return FuturesExecutor(pool=request.getfixturevalue("pool"), workers=2, status=False)
    return IterativeExecutor(status=False)


@pytest.mark.parametrize("executor", ["iterative", "futures"], indirect=True)
@pytest.mark.parametrize("chunksize", [9, 1000])
def test_an_analysts_own_code_on_cms_events(executor, chunksize, reco, public_dir):
    path = public_dir / CMS_FILE
    parts = dict(run(partial(run_snippet, reco=reco), path, executor=executor, chunksize=chunksize))
    found = ak.concatenate([parts[start] for start in sorted(parts)])
    assert_same_rows(found, snippet(open_events(path), reco))


@pytest.mark.parametrize(
    ("executor", "chunksize"),
    [("iterative", 70), ("futures", 30), ("dask", 50)],
    indirect=["executor"],
)
def test_the_processor_on_cms_events(executor, chunksize, reco, public_dir):
    processor = mh.NeutrinoProcessor(reco, btag=CMS_BTAG)
    expected = run(processor, public_dir / CMS_FILE, chunksize=1000)
    found = run(processor, public_dir / CMS_FILE, executor=executor, chunksize=chunksize)
    assert found["counts"] == expected["counts"]
    assert found["counts"]["ok"] > 50
    assert_same_rows(found["rows"].to_awkward(), expected["rows"].to_awkward())
    assert_same_histograms(found["histograms"], expected["histograms"])


@pytest.mark.parametrize("executor", ["futures", "dask"], indirect=True)
def test_a_worker_loads_the_model_once_with_one_thread(executor, reco, sample_path):
    job = partial(report_sessions, reco=reco)
    reports = run(job, sample_path, executor=executor, chunksize=400)
    sessions = {(report["process"], report["session"]) for report in reports}
    assert set(Counter(process for process, _ in sessions).values()) == {1}
    assert len(reports) > len(sessions)
    assert {(report["threads"], report["torch"]) for report in reports} == {(1, False)}


def test_a_killed_worker_changes_no_histogram_and_no_row(client, reco, sample_path, tmp_path):
    executor = DaskExecutor(client=client, status=False)
    processor = DiesOnce(reco, btag="btag", output=tmp_path / "out")
    processor.marker = tmp_path / "died"
    found = run(processor, sample_path, executor=executor, chunksize=200)
    assert processor.marker.exists()

    expected = run(mh.NeutrinoProcessor(reco, btag="btag"), sample_path)
    assert found["counts"] == expected["counts"]
    assert_same_histograms(found["histograms"], expected["histograms"])
    assert sorted(map(str, tmp_path.glob("out/*/*"))) == found["files"]
    written = uproot.concatenate(dict.fromkeys(found["files"], "Events"))
    assert_same_rows(written, ak.without_field(expected["rows"].to_awkward(), "source"))
