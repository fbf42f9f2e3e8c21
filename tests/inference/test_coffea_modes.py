"""The reconstructor inside an analyst's own coffea code, in every mode of reading."""

import awkward as ak
import dask
import dask_awkward
import pytest
from coffea.nanoevents import NanoAODSchema
from coffea.nanoevents.trace import trace
from coffea.processor import IterativeExecutor, Runner
from coffea_jobs import (
    CMS_BTAG,
    CMS_FILE,
    SNIPPET_BRANCHES,
    assert_same_histograms,
    assert_same_rows,
    branches_in,
    open_events,
    run,
    snippet,
)

import monster_hep as mh
from monster_hep.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")


@pytest.fixture
def cms(public_dir):
    return public_dir / CMS_FILE


def test_virtual_reads_only_what_is_needed_and_agrees_with_eager(cms, reco):
    log = []
    virtual = snippet(open_events(cms, schemaclass=NanoAODSchema, access_log=log), reco)
    assert branches_in(log) - {"Muon_charge"} == SNIPPET_BRANCHES
    assert ak.count(virtual.network) > 50
    assert_same_rows(snippet(open_events(cms, mode="eager"), reco), virtual)


def test_dask_mode_prunes_exactly_and_agrees_with_virtual(cms, reco):
    lazy = snippet(open_events(cms, mode="dask", steps_per_file=3), reco)
    (needed,) = dask_awkward.necessary_columns(lazy).values()
    assert needed - {"Muon_charge"} == SNIPPET_BRANCHES
    (computed,) = dask.compute(lazy, scheduler="synchronous")
    assert_same_rows(computed, snippet(open_events(cms), reco))


def test_the_processor_points_dask_mode_to_the_runner(sample_path, reco):
    with pytest.raises(InputError, match="DaskExecutor"):
        mh.NeutrinoProcessor(reco, btag="btag").process(open_events(sample_path, mode="dask"))


def test_tracing_finds_every_branch(cms, reco):
    traced = trace(lambda events: snippet(events, reco), open_events(cms))
    assert traced - {"Muon_charge"} == SNIPPET_BRANCHES


@pytest.mark.filterwarnings("ignore:Exception during typetracer")
def test_the_processor_reads_the_published_branches_and_can_preload_them(cms, reco):
    read = mh.ReadOptions(btag=CMS_BTAG, truth="auto", weight="genWeight")
    branches = mh.required_branches(cms, read)
    processor = mh.NeutrinoProcessor(reco, btag=CMS_BTAG)
    log = []
    processor.process(open_events(cms, access_log=log))
    assert branches_in(log) == set(branches)
    assert trace(processor.process, open_events(cms)) == set(branches)

    fileset = {"ttbar": {"files": {str(cms): "Events"}, "preload": branches}}
    runner = Runner(IterativeExecutor(status=False), schema=mh.NeutrinoSchema)
    preloaded = runner(fileset, processor)["ttbar"]
    assert_same_histograms(preloaded["histograms"], run(processor, cms)["histograms"])
