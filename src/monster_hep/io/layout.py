"""A layout says which branches of a file hold which objects. Built-in ones are TOML files too."""

import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import field
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    NonNegativeFloat,
    NonNegativeInt,
    PlainValidator,
    StringConstraints,
)

from monster_hep.errors import InputError
from monster_hep.io.cuts import Cut
from monster_hep.options import checked
from monster_hep.physics.kinematics import gev_per_unit

BUILT_IN = (
    *("nanoaod", "delphes", "topcptoolkit", "analysistop", "atlas_opendata_2020"),
    *("atlas_opendata_2025", "spanet", "nuflows", "nu2flows"),
)
AUTO = "auto"
"""In place of a layout: that which ``inspect`` drafts."""
LEPTON_TABLES = ("electron", "muon", "lepton")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


_Listed = BeforeValidator(_listed)
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[tuple[Text, ...], _Listed]


def _cut(given: Any) -> Cut:
    if isinstance(given, list):  # a list within the list of cuts holds alternatives
        given = " or ".join(map(str, given))
    return given if isinstance(given, Cut) else Cut.parse(str(given))


ParsedCut = Annotated[Cut, PlainValidator(_cut)]
Cuts = Annotated[tuple[ParsedCut, ...], _Listed]


@checked
class Table:
    """One table of a layout: the branch for each quantity, and the table's settings."""

    branches: dict[str, Text] = field(default_factory=dict)
    cuts: Cuts = ()
    flags: Cuts = ()
    min_pt: NonNegativeFloat = 15.0
    max_eta: NonNegativeFloat = 2.5
    is_muon: ParsedCut | None = None
    btag: ParsedCut | None = None
    leptonic_b: ParsedCut | None = None
    jet: ParsedCut | None = None
    prefix: str = ""
    taggers: Texts = ()
    names: Texts = ()
    vector: Text | None = None
    item: NonNegativeInt | None = None
    rather: Text | None = None
    rather_with: Texts = ()
    rather_without: Texts = ()

    def needs(self) -> list[str]:
        """Every branch that the table reads."""
        cuts = (*self.cuts, self.is_muon, self.btag, self.leptonic_b, self.jet)
        return [*self.branches.values(), *(x for cut in cuts if cut for x in cut.branches)]


@checked
class Layout:
    """A parsed layout. ``units`` is the size of the file's unit of momentum, in GeV."""

    name: str
    tables: dict[str, Table]
    targets: dict[str, Table] = field(default_factory=dict)
    tree: Text | None = None
    units: float = 1.0
    cuts: Cuts = ()
    optional: Texts = ()
    marks: Texts = ()
    weights: Texts = ()
    unweighted: ParsedCut | None = None
    truth_tree: Text | None = None
    corrected: Texts = ()


def load_layout(name: str | os.PathLike[str] | Layout) -> Layout:
    """A built-in layout by its name, or a user's by its path."""
    if isinstance(name, Layout):
        return name
    if str(name).lower() in BUILT_IN:
        return _built_in(str(name).lower())
    if not Path(name).is_file():
        raise InputError(f"no layout {name}: give a TOML file or one of {', '.join(BUILT_IN)}")
    try:
        return parse_layout(Path(name).read_text(encoding="utf-8-sig"), str(name))
    except UnicodeDecodeError as error:
        raise InputError(f"layout {name} is not UTF-8 text: save it as UTF-8") from error


def is_auto(name: object) -> bool:
    """Whether a layout is to be drafted."""
    return isinstance(name, str) and name.lower() == AUTO


@cache
def _built_in(name: str) -> Layout:
    return parse_layout(_built_in_text(name), name)


def _built_in_text(name: str) -> str:
    return (Path(__file__).parent / "layouts" / f"{name}.toml").read_text(encoding="utf-8")


def parse_layout(text: str, name: str) -> Layout:
    """A layout from its TOML."""
    try:
        settings = _settings(text)
        targets = _keyed(settings.pop("targets", {}))
        tables = {key: _table(key, settings.pop(key)) for key in _TABLES if key in settings}
        if not ({"jets", "met"} <= tables.keys() and tables.keys() & set(LEPTON_TABLES)):
            raise InputError("it needs [jets], [met] and one of [electron], [muon] and [lepton]")
        settings["targets"] = {key: _table("targets", table) for key, table in targets.items()}
        settings["units"] = gev_per_unit(str(settings.get("units", "GeV")).strip())
        return Layout(name=name, tables=tables, **settings)
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"layout {name}: {error}") from error


def _settings(text: str) -> dict[str, Any]:
    """Its own, over those of its ``base``, key by key within each table."""
    own = _keyed(tomllib.loads(text), (*_TOP_LEVEL.split(), *_TABLES))
    if (base := str(own.pop("base", "")).lower()) not in ("", *BUILT_IN):
        raise InputError(f"base must be one of {', '.join(BUILT_IN)}, not {base!r}")
    inherited = _settings(_built_in_text(base)) if base else {}
    tables = inherited.keys() & own.keys() & _TABLES.keys()
    if inherited.keys() & own.keys() & {"optional"}:
        own["optional"] = [*inherited["optional"], *_listed(own["optional"])]
    return inherited | own | {key: inherited[key] | _keyed(own[key]) for key in tables}


def _keyed(table: Any, known: Collection[str] | None = None) -> dict[str, Any]:
    """Check a table's keys, whatever their case."""
    if not isinstance(table, dict):
        raise InputError("expected one table, under a heading in single square brackets")
    found = {}
    for typed, value in table.items():
        key = typed.strip().lower().replace("-", "_")
        if known is not None and key not in known:
            raise InputError(f"unknown key {typed!r}; the keys here are {', '.join(known)}")
        if key in found:
            raise InputError(f"{key} is given twice")
        found[key] = value.strip() if isinstance(value, str) else value
    return found


def _table(kind: str, stored: Any) -> Table:
    groups, settings = _TABLES[kind]
    choices = [[option.split() for option in group.split("|")] for group in groups]
    quantities = dict.fromkeys(name for options in choices for option in options for name in option)
    try:
        values = _keyed(stored, [*quantities, *settings.split()])
        branches = {name: values.pop(name) for name in quantities if name in values}
        for options in choices:
            given = [name for name in branches if any(name in option for option in options)]
            if set(given) not in map(set, options) and (given or "vector" not in values):
                wanted = " or ".join(", ".join(option) for option in options if option)
                raise InputError(f"give {wanted}; found {', '.join(given) or 'none of them'}")
        return Table(branches=_partons(branches) if kind == "partons" else branches, **values)
    except InputError as error:
        raise InputError(f"{kind}: {error}") from error


def _partons(templates: Mapping[str, str]) -> dict[str, str]:
    """The branches of both tops' decays, by roles such as ``tbar decay2 pdgId``."""
    return {
        f"{top} {kind}{number} {name}": str(template)
        .replace("{top}", top)
        .replace("{number}", number)
        .replace("{field}", name)
        for top in ("t", "tbar")
        for kind, template in templates.items()
        for number in (("1", "2") if kind == "decay" else ("",))
        for name in ("pt", "eta", "phi", *{"top": ["m"], "decay": ["pdgId"]}.get(kind, ()))
    }


_TOP_LEVEL = "base tree units cuts optional marks weights unweighted truth_tree corrected"
_MOMENTUM = "pt eta phi|px py pz|pt eta cos_phi sin_phi"
_LEPTON = (_MOMENTUM, "mass|energy|", "charge|pdg_id|")
# A table needs one alternative of each group, where an empty one makes it optional; then its keys.
_TABLES: Mapping[str, tuple[tuple[str, ...], str]] = {
    "ids": (("run|", "lumi|", "event|"), ""),
    "electron": (_LEPTON, "vector cuts flags min_pt max_eta names"),
    "muon": (_LEPTON, "vector cuts flags min_pt max_eta names"),
    "lepton": (_LEPTON, "vector cuts flags min_pt max_eta is_muon"),
    "jets": (
        (_MOMENTUM, "mass|energy|mass energy"),
        "vector cuts flags btag leptonic_b prefix taggers",
    ),
    "met": (("pt phi|px py|pt cos_phi sin_phi",), "vector names rather rather_with rather_without"),
    "truth": ((_MOMENTUM, "decay|", "top_mass|"), "vector names item"),
    "particles": (("pt eta phi pdg_id status mother", "flags|", "mass|", "number|"), ""),
    "partons": (("top", "decay", "b|"), ""),
    "targets": ((f"{_MOMENTUM}|", "mass|energy|"), "vector jet item"),
}
