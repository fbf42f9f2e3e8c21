"""Whatever writes replaces only its own kind of file, and stays where it was sent."""

import shutil
from pathlib import Path

import pytest
from coffea_jobs import run
from io_files import run_cli, sample_columns, write_tree

import monster_hep as mh

COMMANDS = {
    "out.root": ["apply", "absent.root"],
    "out.parquet": ["apply", "absent.root"],
    "out.monster": ["train", "absent.root"],
    "out.html": ["evaluate", "absent.root"],
    "out.json": ["evaluate", "absent.root"],
    "out.onnx": ["export", "paper"],
}


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("content", [b"notes", b'{"ttbar": ["a.root"]}', "events"])
def test_a_foreign_file_stays(name, content):
    shutil.copy(mh.sample_path(), "absent.root")
    content = mh.sample_path().read_bytes() if content == "events" else content
    Path(name).write_bytes(content)
    result = run_cli(*COMMANDS[name], "-o", name)
    assert result.exit_code == 1
    assert "written by monster-hep" in result.output
    assert Path(name).read_bytes() == content


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize(("folder", "cause"), [("memory://", "URL"), ("file/", "no folder")])
def test_a_destination_is_checked_before_the_inputs_are_opened(name, folder, cause):
    Path("file").touch()
    result = run_cli(*COMMANDS[name], "-o", folder + name)
    assert (result.exit_code, cause in result.output) == (1, True), result.output
    assert list(Path().iterdir()) == [Path("file")]


@pytest.mark.parametrize("dataset", ["..", "../up", "/absolute/name", ".", "a/../../b"])
def test_no_dataset_leaves_the_folder(dataset, tmp_path):
    path = write_tree(tmp_path / "a.root", sample_columns(0, 10))
    written = mh.apply({dataset: [path]}, "deep/apply/").outputs
    written += run(mh.NeutrinoProcessor(output="deep/coffea"), path, dataset=dataset)["files"]
    for file, folder in zip(written, ("deep/apply", "deep/coffea"), strict=True):
        assert Path(file).resolve().is_relative_to(tmp_path / folder)
