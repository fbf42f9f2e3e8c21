"""The public names have real signatures, examples and options that reach the command line."""

import inspect

import pytest
from io_files import run_cli

import monster_hep as mh

CALLABLES = [
    getattr(mh, name)
    for name in mh.__all__
    if not name.endswith("Error") and name not in ("Objects", "PaddedEvents", "Recipe")
]


@pytest.mark.parametrize("public", CALLABLES, ids=lambda public: public.__name__)
def test_it_has_an_example_and_no_catch_all(public):
    assert ">>>" in public.__doc__
    methods = [x for name, x in vars(public).items() if callable(x) and not name.startswith("_")]
    for function in (public, *methods):
        kinds = {p.name: p.kind for p in inspect.signature(function).parameters.values()}
        catch_alls = {name for name, kind in kinds.items() if kind == inspect.Parameter.VAR_KEYWORD}
        assert catch_alls <= {"extras", "values"}


def test_an_option_reaches_every_interface():
    assert "min_btags" in inspect.signature(mh.NeutrinoProcessor).parameters
    assert "those jets are tagged" in mh.select_objects.__doc__
    for command in ("apply", "train", "evaluate", "inspect"):
        assert "those jets are tagged" in " ".join(run_cli(command, "--help").output.split())
