"""From the names in a layout, with their choices and patterns, to the branches of one file."""

import difflib
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from monster_hep.errors import InputError
from monster_hep.io.cuts import Cut
from monster_hep.io.layout import Layout, Table
from monster_hep.io.variations import stored_variations

# Of ROOT's TVector2, TVector3 and TLorentzVector, and the vectors of ROOT::Math.
MEMBERS = {
    "pt": "fCoordinates.fPt fCoordinates.fRho fCoordinates.fR",
    "eta": "fCoordinates.fEta",
    "phi": "fCoordinates.fPhi",
    "px": "fCoordinates.fX fP.fX fX",
    "py": "fCoordinates.fY fP.fY fY",
    "pz": "fCoordinates.fZ fP.fZ fZ",
    "mass": "fCoordinates.fM",
    "energy": "fCoordinates.fE fCoordinates.fT fE",
}
_EVERY_WORKING_POINT = "Continuous"


def nearest(name: str, available: Collection[str]) -> str:
    """The names most like a missing one, for an error message."""
    return ", ".join(difflib.get_close_matches(name, available, n=8, cutoff=0)) or "none"


def matches(name: str, available: Collection[str]) -> list[str]:
    """The branches of the first of ``A|B`` that the file has. A ``*`` matches no varied branch."""
    if name in available:
        return [name]
    for choice in map(str.strip, name.split("|")):
        if choice in available:
            return [choice]
        found = [each for each in available if fnmatchcase(each, choice)] if "*" in choice else []
        if found:
            varied = {x for each in stored_variations(available).values() for x in each.values()}
            return [each for each in found if each not in varied]
    return []


def taggers(jets: Table, available: Collection[str]) -> list[str]:
    """The layout's b-taggers that the file has, without the jets' prefix."""
    found = (branch for name in jets.taggers for branch in matches(jets.prefix + name, available))
    return [branch.removeprefix(jets.prefix) for branch in dict.fromkeys(found)]


def corrections(templates: Iterable[str], available: Collection[str]) -> dict[str, str]:
    """By its plain name, the corrected form of each momentum's branch that has one."""
    found: dict[str, str] = {}
    for template in templates:
        pattern = re.escape(template).replace(r"\{object\}", "(?P<object>[A-Za-z0-9]+)")
        form = re.compile(pattern.replace(r"\{field\}", "(?P<field>pt|phi|mass)"))
        for match in filter(None, map(form.fullmatch, available)):
            found.setdefault(f"{match['object']}_{match['field']}", match[0])
    return found


def weights_of(layout: Layout, used: Iterable[Cut], available: Collection[str]) -> tuple[str, ...]:
    """The layout's weights that the file has. A ``*`` is a working point of the ``used`` cuts."""
    known = {word for cut in used for word in cut.branch.split("_")} | {_EVERY_WORKING_POINT}

    def fitting(choice: str) -> list[str]:
        allowed = known | set(choice.split("_"))
        return [name for name in matches(choice, available) if set(name.split("_")) <= allowed]

    chosen = (
        max(found, key=lambda name: name.count("_"))
        for weight in layout.weights
        if (found := next(filter(None, map(fitting, weight.split("|"))), None))
    )
    return tuple(chosen)


def resolved(layout: Layout, available: Collection[str]) -> Layout:
    """Spell out each ``vector``, settle each choice of branch, and turn ``flags`` into cuts."""
    tables, targets = (
        {key: _resolved(key, table, available) for key, table in group.items()}
        for group in (layout.tables, layout.targets)
    )
    return replace(layout, tables=tables, targets=targets)


def _resolved(key: str, table: Table, available: Collection[str]) -> Table:
    branches = {
        role: found[0] if len(found := matches(name, available)) == 1 else name
        for role, name in table.branches.items()
    }
    if branches.keys() >= {"mass", "energy"}:
        del branches["energy" if branches["mass"] in available else "mass"]
    if table.vector is not None:
        branches = _members(key, table.vector, available) | branches
    btag = table.btag
    if btag is not None and "*" in btag.branch:
        found = matches(btag.branch, available)
        btag = replace(btag, branch=found[0]) if len(found) == 1 else None
    cuts = (*table.cuts, *_flags(table, available))
    return replace(table, branches=branches, vector=None, btag=btag, cuts=cuts, flags=())


def _flags(table: Table, available: Collection[str]) -> list[Cut]:
    tags = {table.prefix + name for name in taggers(table, available)} if table.flags else ()
    for flag in table.flags:
        cuts = [replace(flag, branch=x) for x in matches(flag.branch, available) if x not in tags]
        if cuts and all(name in available for name in cuts[0].branches):
            return cuts
    return []


def _members(key: str, vector: str, available: Collection[str]) -> dict[str, str]:
    members = {
        role: name
        for role, endings in MEMBERS.items()
        for name in (f"{vector}.{ending}" for ending in endings.split())
        if name in available and (key != "met" or role in ("pt", "phi", "px", "py"))
    }
    if not members.keys() & {"pt", "px"}:
        raise InputError(f"{vector!r} is no vector; the nearest are {nearest(vector, available)}")
    return members
