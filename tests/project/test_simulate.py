"""The simulation example: its conversion everywhere, and a miniature run where Delphes is."""

import importlib
import json
import re
import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from click.testing import CliRunner
from top_events import arguments_for, p4, true_event

import monster_hep as mh

FOLDER = Path(__file__).parents[2] / "examples" / "simulate"
needs_delphes = pytest.mark.skipif(not shutil.which("DelphesPythia8"), reason="needs Delphes")


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    return importlib.import_module


@pytest.fixture
def simulate(load):
    return lambda *words: CliRunner().invoke(load("simulate").main, [str(word) for word in words])


def read(path):
    with uproot.open(path) as file:
        return file["Events"].arrays(), file["Events"].typenames()


def particle(pt, phi, **more):
    return {"pt": pt, "eta": 0.5, "phi": phi, **more}


def delphes_event(electrons, muons):
    """An antitop decays to an electron, and the other W to c and b."""
    # The identity, status, mother and pT. The last neutrino comes from a hadron.
    truth = [(6, 22, -1, 10.0), (-6, 22, -1, 11.0), (6, 62, 0, 20.0), (-6, 62, 1, 21.0)]
    truth += [(24, 22, 2, 50.0), (-24, 22, 3, 50.0), (-12, 23, 5, 30.0), (-12, 1, 6, 31.0)]
    truth += [(11, 1, 5, 40.0), (14, 1, 99, 90.0)]
    jets = [(90.0, 3.1, 1), (80.0, 1.0, 3), (70.0, 2.0, 2), (60.0, -1.0, 0), (19.0, 0.0, 1)]
    quarks = [(2, -3.1), (3, 1.1), (4, 1.3), (4, 2.0)]
    return {
        "Electron": [particle(pt, 0.0, charge=-1) for pt in electrons],
        "Muon": [particle(pt, 0.0, charge=1) for pt in muons],
        "Jet": [particle(pt, phi, mass=5.0, btag=btag) for pt, phi, btag in jets],
        "MissingET": [{"pt": 33.0, "phi": 0.1}],
        "Truth": [
            particle(pt, 0.0, mass=1.0, pdg_id=pdg_id, status=status, mother=mother, number=n + 1)
            for n, (pdg_id, status, mother, pt) in enumerate(truth)
        ],
        "Quark": [particle(50.0, phi, mother=mother) for mother, phi in quarks],
    }


def test_conversion_selects_and_labels(load, tmp_path):
    convert = load("convert")
    leptons = [([], []), ([40.0], [14.0]), ([40.0], [30.0])]
    events = ak.Array([delphes_event(*pair) for pair in leptons])
    convert.write(convert.convert(events, 12345, halve_second_ws=False), tmp_path / "out.root")

    (row,) = read(tmp_path / "out.root")[0].tolist()
    assert (row["luminosityBlock"], row["event"]) == (12345, 123450001)
    assert (row["Electron_pdgId"], row["nMuon"], row["GenDecay"]) == ([11], 0, 0)
    assert row["Jet_btag"] == [True, True, False, False]
    # Across the phi boundary; two quarks in reach; a b from the W; no quark.
    assert row["Jet_origin"] == [2, 0, 3, 0]
    assert (row["GenNu_pt"], row["GenTopLep_pt"], row["GenTopHad_pt"]) == (31.0, 21.0, 20.0)


def test_the_shipped_models_fileset_names_only_samples_that_the_script_makes():
    script = (FOLDER / "samples.sh").read_text()
    made = {f"{name}_train" for name in re.findall(r"^with_test (\w+)", script, re.MULTILINE)}
    made |= set(re.findall(r"^sample (\w+)", script, re.MULTILINE))
    datasets = [x for path in FOLDER.glob("*.json") for x in json.loads(path.read_text()).values()]
    assert {Path(name).parent.name for each in datasets for name in each["files"]} == made


def test_spread_masses_cover_the_range_for_either_lepton_charge(load):
    sample = load("processes").Sample("ttbar", "prompt", 2000, 173.0, 10.0, (0, 0), (1500, 1500))
    for first in (10_000, 10_001):
        masses = [sample.top_mass_of(seed) for seed in range(first, first + 80, 2)]
        counts, _ = np.histogram(masses, bins=4, range=(163, 183))
        assert counts.sum() == 40
        assert counts.min() >= 8


def test_missing_delphes_says_how_to_install_it(simulate, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = simulate(tmp_path / "out", "--events", 10)
    assert result.exit_code == 1
    assert "conda-forge" in result.output


@needs_delphes
def test_miniature_is_seeded_resumable_and_laid_out_like_the_sample(
    simulate, tmp_path, sample_path
):
    command = [tmp_path, "--events", 40, "--events-per-seed", 20, "--top-mass", 150, "--workers", 2]
    assert simulate(*command).exit_code == 0
    even, odd = sorted(tmp_path.glob("*.root"))
    for path, sign in [(even, 1), (odd, -1)]:
        events, types = read(path)
        assert types == read(sample_path)[1] | {"GenDecay": "int8_t", "GenScale": "float"}
        assert set(ak.flatten([events.Electron_charge, events.Muon_charge], axis=None)) == {sign}
        assert np.median(events.GenTopLep_mass) == pytest.approx(150, abs=2)

    written = even.stat().st_mtime_ns
    odd.unlink()
    assert simulate(*command).exit_code == 0
    assert even.stat().st_mtime_ns == written
    assert read(odd)[0].tolist() == events.tolist()

    refused = simulate(*command, "--top-mass", 173)
    assert refused.exit_code == 1
    assert "other settings" in refused.output


@needs_delphes
def test_miniature_with_two_leptons(simulate, tmp_path):
    assert (
        simulate(
            tmp_path, "--events", 60, "--events-per-seed", 60, "--decays", "prompt_pair"
        ).exit_code
        == 0
    )
    (path,) = tmp_path.glob("*.root")
    assert read(path)[1].keys() == read(mh.sample_path("dilepton"))[1].keys()
    true, leptons = (
        true_event("dilepton", path=path),
        arguments_for("dilepton", path=path)["lepton"],
    )
    for name, charge in (("neutrino", 1), ("antineutrino", -1)):
        w = p4(leptons[leptons.charge == charge][:, 0]) + true[name]
        assert np.median(w.mass) == pytest.approx(80.4, abs=3)


@needs_delphes
@pytest.mark.parametrize(
    ("options", "branch", "least_median"),
    [
        (["--process", "wjets", "--min-pt", 150], "GenNu_pt", 40),
        (["--process", "zprime"], "GenTopLep_pt", 300),
        (["--process", "wprime", "--resonance-mass", "2000:3000"], "GenNu_pt", 500),
        (["--process", "singletop", "--top-mass", 250], "GenTopLep_mass", 240),
        (["--decays", "tau"], "GenDecay", 0.5),
    ],
)
def test_miniature_of_other_processes(simulate, tmp_path, options, branch, least_median):
    assert simulate(tmp_path, "--events", 20, "--events-per-seed", 20, *options).exit_code == 0
    assert np.median(read(tmp_path / "seed_10000.root")[0][branch]) > least_median


def test_comparison_passes_a_fair_half_and_catches_a_shift(load, sample_path):
    compare = load("compare")
    quantities = compare.distributions(str(sample_path))
    for name, shift in [("MET", 15), ("jets", 1)]:
        first, second = quantities[name][::2], quantities[name][1::2]
        assert compare.p_value(first, second) > 0.001
        assert compare.p_value(first, second + shift) < 0.001


@needs_delphes
@pytest.mark.parametrize(
    ("last_words", "exit_code"), [("*** Break *** segmentation violation", 0), ("disk full", 1)]
)
def test_only_a_crash_is_tried_again(load, simulate, tmp_path, monkeypatch, last_words, exit_code):
    installed = load("generate").find_delphes()
    for name in ("cards", "share"):
        (tmp_path / name).symlink_to(installed / name)
    program = tmp_path / "bin" / "DelphesPythia8"
    program.parent.mkdir()
    program.write_text(
        "#!/bin/sh\n"
        f'if grep -qx "Random:seed = 10000" "$2"; then echo "{last_words}"; exit 129; fi\n'
        f'exec "{installed}/bin/DelphesPythia8" "$@"\n'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")

    result = simulate(tmp_path / "out", "--events", 20, "--events-per-seed", 20)
    assert result.exit_code == exit_code
    assert (tmp_path / "out" / "seed_10000.root").exists() == (exit_code == 0)
    assert (last_words in result.output) == (exit_code == 1)
