"""The options that every command reading events shares."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from monster_hep.io.options import ReadOptions

Command = Callable[..., Any]


def _number_or_branch(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


_COUNT = {"type": click.IntRange(min=0), "default": 0, "metavar": "N"}
_EVENT_OPTIONS: dict[str, dict[str, Any]] = {
    "layout": {
        "metavar": "NAME|TOML",
        "help": "nanoaod, delphes, nuflows or a TOML file.  [default: the one that fits]",
    },
    "tree": {"metavar": "NAME", "help": "The ROOT tree or HDF5 group."},
    "btag": {
        "metavar": "BRANCH[:THRESHOLD]",
        "help": "A 0/1 tag, or a score and its threshold, as in btagDeepFlavB:0.3.",
    },
    "met": {"metavar": "NAME", "help": "The MET collection, such as PuppiMET."},
    "met_resolution": {
        "type": _number_or_branch,
        "metavar": "GEV|BRANCH",
        "help": "The MET resolution per component.",
    },
    "min_jets": {**_COUNT, "help": "Select events with N jets of pT > 25 GeV and |eta| < 2.5."},
    "min_btags": {**_COUNT, "help": "Select events in which N of those jets are tagged."},
}
_TRUTH_OPTIONS: dict[str, dict[str, Any]] = {
    "truth": {
        "metavar": "NAME",
        "help": "Read the true neutrino from NAME_{pt,eta,phi}.  [default: the layout's truth]",
    },
    "weight": {"metavar": "BRANCH", "help": "The event weights."},
    "extras": {
        "multiple": True,
        "metavar": "BRANCH",
        "help": "A further per-jet or per-event input of the model; may be repeated.",
    },
}


def _gather(command: Command, options: dict[str, dict[str, Any]]) -> Command:
    @wraps(command)
    def with_read(**arguments: Any) -> Any:
        read = ReadOptions(**{name: arguments.pop(name) for name in options})
        return command(read=read, **arguments)

    for name, settings in reversed(options.items()):
        flag = "--extra" if name == "extras" else f"--{name.replace('_', '-')}"
        click.option(flag, name, **settings)(with_read)
    return with_read


def event_options(command: Command) -> Command:
    """Add the options that find and select objects, and pass them as ``read``."""
    return _gather(command, _EVENT_OPTIONS)


def read_options(command: Command) -> Command:
    """Add those and the options for truth, weights and extra inputs, and pass them as ``read``."""
    return _gather(command, _EVENT_OPTIONS | _TRUTH_OPTIONS)
