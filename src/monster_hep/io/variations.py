"""Systematic variations as files store them: in branches beside the nominal ones, or in trees."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import BeforeValidator

from monster_hep.errors import InputError

NOMINAL, ALL = "nominal", "all"
NOSYS, CORRECTED = "_NOSYS", "_nom"
_SHIFT = re.compile(r".*(up|down|dn)", re.IGNORECASE)
_NOT_VARIED = ("truth", "particleLevel")
_LOOSE = "_Loose"

Replacements = Mapping[str, str]
"""By nominal branch, the one that takes its place."""


def split_names(given: Any) -> Any:
    """Names as users type them: one or a list, each perhaps with commas."""
    items = [given] if isinstance(given, str) else given or ()
    return tuple(name.strip() for item in items for name in str(item).split(",") if name.strip())


Wanted = Annotated[tuple[str, ...], BeforeValidator(split_names)]


def stored_variations(available: Collection[str]) -> dict[str, Replacements]:
    """Those with a name in place of ``_NOSYS``, and those that add one ending in Up or Down."""
    stems = {name: name for name in available}
    for marker in (CORRECTED, NOSYS):
        stems |= {name.removesuffix(marker): name for name in available if name.endswith(marker)}
    found: dict[str, dict[str, str]] = {}
    for branch in available:
        if branch.endswith(NOSYS):
            continue
        for stem, name in _splits(branch):
            if stem in stems:
                if _SHIFT.fullmatch(name) or (stems[stem].endswith(NOSYS) and name[:1].isupper()):
                    found.setdefault(name, {})[stems[stem]] = branch
                break
    return dict(sorted(found.items()))


def _splits(branch: str) -> Iterator[tuple[str, str]]:
    """At each underscore, the longest stem first."""
    end = len(branch)
    while (end := branch.rfind("_", 0, end)) > 0:
        yield branch[:end], branch[end + 1 :]


def variations_of(used: Collection[str], available: Collection[str]) -> dict[str, Replacements]:
    """The stored variations that change any of some branches."""
    for name in used:
        if name + CORRECTED in available:
            raise InputError(
                f"this file's variations are of {name}{CORRECTED}, and the layout reads {name}"
            )
    stored = stored_variations(available)
    return {name: each for name, each in stored.items() if not each.keys().isdisjoint(used)}


def may_vary(nominal: str, other: str) -> bool:
    """Whether, by its name, a tree may hold a variation of another."""
    return other not in (nominal, *_NOT_VARIED) and (
        other.endswith(_LOOSE) == nominal.endswith(_LOOSE)
    )


def share(entries: range, nominal: int, varied: int) -> range:
    """The entries of a varied tree that go with some of the nominal one's: the same share."""
    if not nominal:
        return range(varied)
    return range(entries.start * varied // nominal, entries.stop * varied // nominal)


def chosen(wanted: Collection[str], found: Iterable[str]) -> list[str]:
    """The variations that some names, patterns or "all" ask for, in the order found."""
    names = [name for name in found if name != NOMINAL]
    if ALL in map(str.lower, wanted):
        return names
    for pattern in wanted:
        if pattern != NOMINAL and not any(fnmatchcase(name, pattern) for name in names):
            listed = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
            others = f"there are {listed}" if names else "there are none, which only 'all' allows"
            raise InputError(f"no variation {pattern!r} of the leptons, jets or MET: {others}")
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in wanted)]
