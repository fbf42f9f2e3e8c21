"""The variations of NanoEvents: stored ones, coffea's own systematics, and users' functions."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import awkward as ak
from coffea.nanoevents import NanoEventsFactory

from monster_hep.analysis.met import shift_met
from monster_hep.analysis.nanoevents import Branches
from monster_hep.analysis.varying import varied_trees
from monster_hep.errors import InputError
from monster_hep.io.inputs import InputFile
from monster_hep.io.layout import load_layout
from monster_hep.io.names import corrections
from monster_hep.io.options import ReadOptions
from monster_hep.io.reader import open_with_layout
from monster_hep.io.variations import (
    CORRECTED,
    NOMINAL,
    NOSYS,
    share,
    split_names,
    stored_variations,
)

Change = Callable[[ak.Array], ak.Array]
Path = tuple[str, ...]

_JETS, _LEPTONS = "Jet", ("Electron", "Muon")
_ADDED = "__systematics__"
_WEIGHT = re.compile("weight|SF", re.IGNORECASE)
_JET_PT = re.compile(r"jet\w*pt", re.IGNORECASE)
_NAME = re.compile(r"[A-Za-z0-9][\w.+-]*")


@dataclass(frozen=True)
class Request:
    """What ``variations=`` asks for: names and patterns to find, and functions by name."""

    patterns: tuple[str, ...]
    functions: Mapping[str, Change]

    @classmethod
    def of(cls, given: Any) -> "Request":
        """From a name, a mapping, or a list of either."""
        items = [given] if isinstance(given, str | Mapping) else list(given or ())
        functions = {k: x for item in items if isinstance(item, Mapping) for k, x in item.items()}
        for name, function in functions.items():
            if name == NOMINAL or not _NAME.fullmatch(str(name)):
                raise InputError(f"{name!r} cannot name a variation, whose columns end in it")
            if not callable(function):
                raise InputError(f"the variation {name} must be a function from events to events")
        if not all(isinstance(item, str | Mapping) for item in items):
            raise InputError("variations takes names, patterns and {name: function}")
        return cls(split_names([item for item in items if isinstance(item, str)]), functions)

    def __bool__(self) -> bool:
        return bool(self.patterns or self.functions)


def changed(name: str, change: Change, events: ak.Array) -> ak.Array:
    """Apply a function to a view of the events, so that what it assigns stays its own."""
    varied = change(events[:])
    if not isinstance(varied, ak.Array) or len(varied) != len(events):
        raise InputError(f"{name} must return the events that it is given, every one of them")
    return varied


def systematics(branches: Branches) -> dict[str, Change]:
    """Those of coffea's jet and MET factories, as ``JES_jes_up``, and of ``add_systematic``."""
    found: dict[str, dict[str, Path]] = {}
    for owner, *rest in branches.paths.values():
        depth = 2 + (rest[:1] == [_ADDED])
        if owner != _ADDED and len(rest) > depth and rest[depth - 1] in ("up", "down"):
            name = "_".join(rest[depth - 2 : depth])
            found.setdefault(name, {})[owner] = (owner, *rest[:depth])
    return {
        name: partial(_replaced, {(owner,): path for owner, path in paths.items()}, True)
        for name, paths in found.items()
    }


def stored_changes(branches: Branches) -> dict[str, Change]:
    """For a user's own selection, the stored variations, and the nominal that they belong to.

    The plain branches get the corrected or varied values too, so it may read either.
    """
    paths = branches.paths
    plain = {x: k for k, x in corrections(load_layout("nanoaod").corrected, paths).items()}

    def change(replacements: Mapping[str, str], *, follow: bool) -> Change:
        both = {plain.get(k, k.removesuffix(CORRECTED)): x for k, x in replacements.items()}
        moves = {paths[k]: paths[x] for k, x in {**both, **replacements}.items() if k in paths}
        return partial(_replaced, moves, follow)

    found = {
        name: change(each, follow=not any(k.endswith(NOSYS) for k in each))
        for name, each in stored_variations(paths).items()
        if not all(map(_WEIGHT.search, each))
    }
    return found | {NOMINAL: change({name: name for name in plain}, follow=False)}


def _replaced(moves: Mapping[Path, Path], follow: bool, events: ak.Array) -> ak.Array:
    """Put some fields in the places of others. A MET that is not among them may follow the jets."""
    varied, owners = events, {path[0] for path in moves}
    for place, source in moves.items():
        varied = ak.with_field(varied, events[source], place)
    if not follow or _JETS not in owners:
        return varied
    leptons = [events[name] for name in _LEPTONS if name in events.fields]
    names = (
        *load_layout("nanoaod").tables["met"].names,
        *load_layout("delphes").tables["met"].names,
    )
    for name in set(names).intersection(events.fields) - owners:
        met = shift_met(events[name], events[_JETS], varied[_JETS], leptons=leptons)
        varied = ak.with_field(varied, met, name)
    return varied


def trees(events: ak.Array, needed: Collection[str] | None) -> dict[str, Callable[[], ak.Array]]:
    """Openers of the chunk's share of each tree that holds a variation."""
    metadata = getattr(events, "metadata", None) or {}
    if not metadata.get("filename"):
        return {}
    file, start = (
        InputFile(metadata["filename"], metadata.get("treename")),
        metadata.get("entrystart", 0),
    )
    with open_with_layout(file, ReadOptions()) as (source, _):
        needed = needed or [name for name in source.branches if _JET_PT.match(name)][:1]
        sizes = {name: tree.entries for name, tree in varied_trees(source, needed).items()}

    def opened(name: str) -> ak.Array:
        entries = share(range(start, start + len(events)), source.entries, sizes[name])
        own = {"treename": name, "entrystart": entries.start, "entrystop": entries.stop}
        return NanoEventsFactory.from_root(
            {file.path: name},
            entry_start=entries.start,
            entry_stop=entries.stop,
            schemaclass=type(events.attrs["@events_factory"]._schema),
            metadata=metadata | own,
        ).events()

    return {name: partial(opened, name) for name in sizes if needed}
