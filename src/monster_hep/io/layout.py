"""A layout says which branches of a file hold which objects. Built-in ones are TOML files too."""

import math
import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from monster_hep.batch import gev_per_unit
from monster_hep.errors import InputError
from monster_hep.io.cuts import Cut

BUILT_IN = ("nanoaod", "delphes", "nuflows")
LEPTON_TABLES = ("electron", "muon", "lepton")


@dataclass(frozen=True)
class Table:
    """One table of a layout: the branch for each quantity, and the table's settings."""

    branches: Mapping[str, str] = field(default_factory=dict)
    cuts: tuple[Cut, ...] = ()
    min_pt: float = 15.0
    max_eta: float = 2.5
    is_muon: Cut | None = None
    btag: Cut | None = None
    leptonic_b: Cut | None = None
    prefix: str = ""
    taggers: tuple[str, ...] = ()
    names: tuple[str, ...] = ()

    def needs(self) -> list[str]:
        """Every branch that the table reads."""
        cuts = (*self.cuts, self.is_muon, self.btag, self.leptonic_b)
        return [*self.branches.values(), *(cut.branch for cut in cuts if cut)]


@dataclass(frozen=True)
class Layout:
    """A parsed layout. ``units`` is the size of the file's unit of momentum, in GeV."""

    name: str
    tables: Mapping[str, Table]
    tree: str | None = None
    units: float = 1.0
    cuts: tuple[Cut, ...] = ()
    optional: tuple[str, ...] = ()


def load_layout(name: str | os.PathLike[str] | Layout) -> Layout:
    """A built-in layout by its name, or a user's by its path."""
    if isinstance(name, Layout):
        return name
    if str(name).lower() in BUILT_IN:
        return _built_in(str(name).lower())
    if not Path(name).is_file():
        raise InputError(f"no layout {name}: give a TOML file or one of {', '.join(BUILT_IN)}")
    return _read(Path(name), str(name))


@cache
def _built_in(name: str) -> Layout:
    return _read(Path(__file__).parent / "layouts" / f"{name}.toml", name)


def _read(path: Path, name: str) -> Layout:
    try:
        settings = _convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), _TOP_LEVEL)
        tables = {key: settings.pop(key) for key in _TABLES if key in settings}
        if not ({"jets", "met"} <= tables.keys() and tables.keys() & set(LEPTON_TABLES)):
            raise InputError("it needs [jets], [met] and one of [electron], [muon] and [lepton]")
    except UnicodeDecodeError as error:
        raise InputError(f"layout {name} is not UTF-8 text: save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"layout {name}: {error}") from error
    return Layout(name, tables, **settings)


Converter = Callable[[Any], Any]


def _convert(table: Any, converters: Mapping[str, Converter]) -> dict[str, Any]:
    """Check a table's keys, whatever their case, and convert each value."""
    if not isinstance(table, dict):
        raise InputError("expected one table, under a heading in single square brackets")
    converted = {}
    for typed, value in table.items():
        key = typed.strip().lower().replace("-", "_")
        if key not in converters:
            raise InputError(f"unknown key {typed!r}; the keys here are {', '.join(converters)}")
        if key in converted:
            raise InputError(f"{key} is given twice")
        try:
            converted[key] = converters[key](value)
        except InputError as error:
            raise InputError(f"{key}: {error}") from error
    return converted


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"expected text in quotes, not {value!r}")
    return value.strip()


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, value if isinstance(value, list) else [value]))


def _number(value: Any) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not number >= 0:
        raise InputError(f"expected a number of at least 0, such as 2.5, not {value!r}")
    return number


def _cut(value: Any) -> Cut:
    return Cut.parse(_text(value))


def _cuts(value: Any) -> tuple[Cut, ...]:
    return tuple(map(Cut.parse, _texts(value)))


def _table(*groups: str, **settings: Converter) -> Converter:
    """A table's converter. It needs one alternative, such as ``a b|c d``, of each group.

    An empty alternative makes the group optional.
    """
    choices = [[option.split() for option in group.split("|")] for group in groups]
    quantities = [name for options in choices for option in options for name in option]

    def convert(table: Any) -> Table:
        values = _convert(table, dict.fromkeys(quantities, _text) | settings)
        branches = {name: values.pop(name) for name in quantities if name in values}
        for options in choices:
            given = [name for option in options for name in option if name in branches]
            if given not in options:
                wanted = " or ".join(", ".join(option) for option in options if option)
                raise InputError(f"give {wanted}; found {', '.join(given) or 'none of them'}")
        return Table(branches, **values)

    return convert


_MOMENTUM = "pt eta phi|px py pz"
_LEPTON = (_MOMENTUM, "mass|energy|", "charge|")
_LEPTON_CUTS: dict[str, Converter] = {"cuts": _cuts, "min_pt": _number, "max_eta": _number}
_TABLES = {
    "ids": _table("run|", "lumi|", "event|"),
    "electron": _table(*_LEPTON, **_LEPTON_CUTS),
    "muon": _table(*_LEPTON, **_LEPTON_CUTS),
    "lepton": _table(*_LEPTON, **_LEPTON_CUTS, is_muon=_cut),
    "jets": _table(
        _MOMENTUM,
        "mass|energy",
        cuts=_cuts,
        btag=_cut,
        leptonic_b=_cut,
        prefix=_text,
        taggers=_texts,
    ),
    "met": _table("pt phi|px py", names=_texts),
    "truth": _table(_MOMENTUM, names=_texts),
    "particles": _table("pt eta phi pdg_id status mother", "flags|"),
}
_TOP_LEVEL = {
    "tree": _text,
    "units": lambda value: gev_per_unit(_text(value)),
    "cuts": _cuts,
    "optional": _texts,
    **_TABLES,
}
