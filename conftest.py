"""Settings for the tests and for the docstrings' examples alike."""

import re
from collections.abc import Generator
from importlib.util import find_spec
from typing import Any

import pytest

_OPTIONAL = ("torch", "dask_awkward", "distributed", "mkdocs", "zuko")
_ABSENT = [name for name in _OPTIONAL if find_spec(name) is None]
_NEEDS_AN_EXTRA = re.compile(
    "|".join([*(f"No module named '?{name}" for name in _ABSENT), "needs an extra: pip install"])
)


@pytest.fixture(autouse=True)
def _examples_in_a_scratch_folder(request: pytest.FixtureRequest) -> None:
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


def _skip_for_lack_of_an_extra(report: Any) -> Any:
    """With the ``test`` extra nothing is absent, and so nothing is skipped here."""
    if _ABSENT and report.failed and _NEEDS_AN_EXTRA.search(str(report.longrepr)):
        report.outcome, report.longrepr = "skipped", (__file__, 0, "needs the test extra")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, Any, Any]:
    return _skip_for_lack_of_an_extra((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, Any, Any]:
    return _skip_for_lack_of_an_extra((yield))
