"""The docstrings' examples write files, so each runs in a folder of its own."""

import pytest


@pytest.fixture(autouse=True)
def _examples_in_a_scratch_folder(request: pytest.FixtureRequest) -> None:
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
