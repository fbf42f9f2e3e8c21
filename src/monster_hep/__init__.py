"""Neutrino reconstruction for events with one lepton."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monster_hep.applying.run import apply as apply
    from monster_hep.columnar.objects import Objects as Objects
    from monster_hep.errors import DeviceError as DeviceError
    from monster_hep.errors import InputError as InputError
    from monster_hep.errors import ModelFileError as ModelFileError
    from monster_hep.errors import MonsterError as MonsterError
    from monster_hep.evaluation.run import evaluate as evaluate
    from monster_hep.exporting import export as export
    from monster_hep.histograms import fill as fill
    from monster_hep.inspection.report import inspect as inspect
    from monster_hep.io.nanoevents import select_objects as select_objects
    from monster_hep.io.nanoevents import truth_leptonic_b as truth_leptonic_b
    from monster_hep.io.nanoevents import truth_neutrino as truth_neutrino
    from monster_hep.io.options import ReadOptions as ReadOptions
    from monster_hep.io.reader import required_branches as required_branches
    from monster_hep.io.writer import read_metadata as read_metadata
    from monster_hep.padding import pad_events as pad_events
    from monster_hep.posterior import Posterior as Posterior
    from monster_hep.processor import NeutrinoProcessor as NeutrinoProcessor
    from monster_hep.reconstructor import NeutrinoReconstructor as NeutrinoReconstructor
    from monster_hep.sample import sample_path as sample_path
    from monster_hep.schema import NeutrinoSchema as NeutrinoSchema
    from monster_hep.training.run import train as train
    from monster_hep.wmass import solve_w_mass as solve_w_mass

# Each name is imported on first use, so that nobody waits for torch or coffea without need.
_HOMES = {
    "DeviceError": "errors",
    "InputError": "errors",
    "ModelFileError": "errors",
    "MonsterError": "errors",
    "NeutrinoProcessor": "processor",
    "NeutrinoReconstructor": "reconstructor",
    "NeutrinoSchema": "schema",
    "Objects": "columnar.objects",
    "Posterior": "posterior",
    "ReadOptions": "io.options",
    "apply": "applying.run",
    "evaluate": "evaluation.run",
    "export": "exporting",
    "fill": "histograms",
    "inspect": "inspection.report",
    "pad_events": "padding",
    "read_metadata": "io.writer",
    "required_branches": "io.reader",
    "sample_path": "sample",
    "select_objects": "io.nanoevents",
    "solve_w_mass": "wmass",
    "train": "training.run",
    "truth_leptonic_b": "io.nanoevents",
    "truth_neutrino": "io.nanoevents",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
