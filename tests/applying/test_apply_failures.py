"""Whatever goes wrong in ``apply``, no partial output appears and no file is lost."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import uproot
from io_files import assert_same_rows, read_output, run_cli, sample_columns, write_tree

import monster_hep as mh
from monster_hep.errors import InputError

COMMAND = [sys.executable, "-c", "from monster_hep.cli import main; main()", "apply"]
KILLS = int(os.environ.get("MONSTER_HEP_KILLS", "3"))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    spans = {f"{index}.root": (400 * index, 400 * (index + 1)) for index in range(4)}
    return [write_tree(folder / n, sample_columns(*span), basket=100) for n, span in spans.items()]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def with_a_damaged_basket(source, target):
    with uproot.open(source) as file:
        branch = file["Events/Jet_pt"]
        end = branch.member("fBasketSeek")[3] + branch.member("fBasketBytes")[3]
    data = bytearray(source.read_bytes())
    data[end - 200 : end] = bytes(200)
    target.write_bytes(data)
    return target


def start_until_writing(words, folder):
    process = subprocess.Popen(
        [*COMMAND, *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not any(folder.glob(".*.partial")):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.002)
    return process


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("truncated.root", "truncated"),
        ("damaged.root", "cannot be read"),
        ("text.root", "cannot be read"),
        ("text.parquet", "cannot be read"),
        ("text.h5", "cannot be read"),
        ("text.json", "not a fileset"),
        ("histograms.root", "none in this file"),
        ("trees.root", "choose a tree with --tree, from: loose, tight"),
        ("other.root", "no built-in layout"),
        ("trucated.root", "no file .*the nearest are truncated.root"),
    ],
)
def test_a_bad_input_gives_one_line_and_leaves_the_earlier_output(inputs, tmp_path, name, message):
    (tmp_path / "truncated.root").write_bytes(inputs[0].read_bytes()[:-3000])
    with_a_damaged_basket(inputs[0], tmp_path / "damaged.root")
    for suffix in ("root", "parquet", "h5", "json"):
        (tmp_path / f"text.{suffix}").write_text("run,event\n1,2\n" * 100)
    with uproot.recreate(tmp_path / "histograms.root") as file:
        file["counts"] = np.histogram([1.0, 2.0])
    with uproot.recreate(tmp_path / "trees.root") as file:
        for tree in ("loose", "tight"):
            file.mktree(tree, {"x": "f4"})
    write_tree(tmp_path / "other.root", {"x": np.ones(3)})
    mh.apply(inputs[0], tmp_path / "out.root")
    before = contents(tmp_path)

    with pytest.raises(InputError, match=message) as caught:
        mh.apply([inputs[1], tmp_path / name], tmp_path / "out.root", chunk_size=100)
    assert name in str(caught.value)
    result = run_cli("apply", inputs[1], tmp_path / name, "-o", tmp_path / "out.root")
    assert (result.exit_code, len(result.output.splitlines())) == (1, 1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("workers", [1, 2])
def test_one_bad_file_of_many_costs_only_its_own_output(inputs, tmp_path, workers):
    shutil.copytree(inputs[0].parent, tmp_path / "in")
    with_a_damaged_basket(inputs[1], tmp_path / "in" / "1.root")
    (tmp_path / "in" / "2.root").write_text("not ROOT")
    arguments = (tmp_path / "in" / "*.root", tmp_path / "out")
    with pytest.raises(InputError, match=r"(?s)1\.root.*2\.root.*2 of 4 outputs are complete"):
        mh.apply(*arguments, workers=workers, chunk_size=50)
    assert contents(tmp_path / "out").keys() == {"0.root", "3.root"}

    for path in inputs[1:3]:
        shutil.copy(path, tmp_path / "in")
    summary = mh.apply(*arguments)
    assert [path.name for path in summary.reused] == ["0.root", "3.root"]
    events = [read_output(tmp_path / "out" / path.name)["event"] for path in inputs]
    np.testing.assert_array_equal(np.concatenate(events), sample_columns(0, 1600)["event"])


def test_a_token_in_a_url_stays_out_of_the_message(tmp_path):
    result = run_cli("apply", f"file://{tmp_path}/gone.root?authz=secret", "-o", tmp_path / "out")
    assert "gone.root: cannot be read" in result.output
    assert "secret" not in result.output


def test_no_input_and_no_one_elses_data_is_replaced(inputs, tmp_path):
    path = shutil.copy(inputs[0], tmp_path / "0.root")
    (tmp_path / "symbolic.root").symlink_to(path)
    (tmp_path / "hard.root").hardlink_to(path)
    for output in (path, tmp_path / "symbolic.root", tmp_path / "hard.root", tmp_path):
        with pytest.raises(InputError, match="is one of the inputs"):
            mh.apply(path, output)
    assert path.read_bytes() == inputs[0].read_bytes()
    mh.apply(path, tmp_path / "out")
    before = contents(tmp_path), contents(tmp_path / "out")
    with pytest.raises(InputError, match="is not a file of results"):
        mh.apply(inputs[1], path)
    (tmp_path / "other").mkdir()
    with pytest.raises(InputError, match="made from another file"):
        mh.apply(shutil.copy(inputs[1], tmp_path / "other" / "0.root"), tmp_path / "out")
    with pytest.raises(InputError, match="would both be written"):
        mh.apply(
            [shutil.copy(inputs[2], tmp_path / "other" / "0.ROOT"), tmp_path / "other" / "0.root"],
            tmp_path / "new",
        )
    with pytest.raises(InputError, match=r"must end in \.root, \.parquet"):
        mh.apply(path, tmp_path / "out.csv")
    assert (contents(tmp_path), contents(tmp_path / "out")) == before


@pytest.mark.parametrize("suffix", [".root", ".parquet"])
def test_a_full_disk(inputs, tmp_path, suffix):
    output = tmp_path / f"out{suffix}"
    mh.apply(inputs[0], output)
    before = contents(tmp_path)
    result = subprocess.run(
        [*COMMAND, *inputs, "-o", output],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
    assert str(output) in result.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c(inputs, tmp_path, workers):
    mh.apply(inputs[0], tmp_path / "out.root")
    before = contents(tmp_path)
    words = [*inputs, "-o", tmp_path / "out.root", "--chunk-size", 5, "--workers", workers]
    process = start_until_writing(words, tmp_path)
    time.sleep(0.1)
    os.killpg(process.pid, signal.SIGINT)  # A terminal signals the whole group.
    output, _ = process.communicate(timeout=60)
    assert (process.returncode, output.strip()) == (1, "Aborted!")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_at_a_random_moment(inputs, tmp_path, seed):
    began = time.monotonic()
    whole = mh.apply(inputs, tmp_path / "whole", chunk_size=50).outputs
    duration = time.monotonic() - began

    folder = tmp_path / "out"
    words = [*inputs, "-o", folder, "--chunk-size", 50, "--workers", 1 + seed % 2]
    process = start_until_writing(words, folder)
    time.sleep(np.random.default_rng(seed).uniform(0, duration))
    process.kill()
    process.communicate(timeout=60)  # The pipe closes only once the workers have gone too.
    finished = sorted(folder.glob("[!.]*"))
    for path in finished:
        assert_same_rows(read_output(path), read_output(tmp_path / "whole" / path.name))

    assert mh.apply(inputs, folder).reused == finished
    assert contents(folder).keys() == {path.name for path in whole}
    for path in whole:
        assert_same_rows(read_output(folder / path.name), read_output(path))
