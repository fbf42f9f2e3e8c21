"""A layout for an ordinary flat ntuple, from its branches' names and its first events."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from monster_hep.arrays import Array
from monster_hep.errors import InputError
from monster_hep.events.buffers import column_of
from monster_hep.io.names import MEMBERS
from monster_hep.io.sources import Source
from monster_hep.io.variations import NOSYS

OPEN = "?"
_LOOKED_AT, _FEWEST = 1000, 10
_LEAST_MEV = 2000.0
"""A median pT: next to no sample has it in GeV, or less in MeV."""

_KINDS = {
    "electron": "e|el|els|ele|eles|elec|electrons?",
    "muon": "mu|mus|muons?",
    "lepton": "l|leps?|leptons?",
    "jets": "j|jets?",
    "met": "met|mpt|etmiss|ptmiss|missing(et|pt)?|pfmet|puppimet",
    "truth": "nu|nus|neutrinos?",
}
_TRUE = {"gen", "truth", "true", "mc"}
_HARMLESS = {"good", "sel", "selected", "signal", "clean", "reco", "ak4", "et", "p4", "vec"}
_FOREIGN = {"fat", "large", "ak8", "sub", "tau", "track", "raw", "calo", "trig", "hlt", "l1"}
_SPELLINGS = {
    "pt": "pt",
    "eta": "eta",
    "phi": "phi",
    "px": "px|x",
    "py": "py|y",
    "pz": "pz|z",
    "mass": "m|mass",
    "energy": "e|en|energy",
}
_POLAR, _CARTESIAN = ("pt", "eta", "phi"), ("px", "py", "pz")
_IDS = {
    "run": "run_?(number)?",
    "lumi": "lumi(nosity)?_?(block)?",
    "event": "(event|evt)_?(number|id)?",
}
_TAG = "b_?tag|deepjet|deepflav|deepcsv|csv|mv2|dl1|gn2|^is_?b$"
_FLAG = "(is|has|pass)_?b|tagged"
_MEDIUM = "medium"


@dataclass(frozen=True)
class Draft:
    """A layout as TOML, with ``OPEN`` for each of the ``questions`` that it leaves."""

    text: str
    questions: list[str]


@dataclass(frozen=True)
class _Object:
    """Branches that make a momentum, and what the names of the object's others start with."""

    stem: str
    momentum: dict[str, str]
    first: str

    @property
    def words(self) -> list[str]:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|^(MC|gen|Gen)(?=[a-z]{2})", r"\1_", self.stem)
        return re.findall(r"ak\d|l1|[a-z]+|\d+", spaced.lower())

    def doubt(self, kind: str) -> float | None:
        """How much its name says beyond being of a kind; None if it is not."""
        others = {word for word in self.words if not re.fullmatch(_KINDS[kind], word)}
        is_true = bool(others & _TRUE)
        if others == set(self.words) or others & _FOREIGN or is_true != (kind == "truth"):
            return None
        is_terse = all(len(word) == 1 for word in self.words if word not in others)
        return 1.5 * is_terse + sum(0.1 if word in _HARMLESS | _TRUE else 1 for word in others)


def _objects(branches: Mapping[str, Any], *, transverse: bool) -> Iterator[_Object]:
    vectors, groups = {}, defaultdict[str, dict[str, str]](dict)
    endings = "|".join(map(re.escape, f"{MEMBERS['pt']} {MEMBERS['px']}".split()))
    spellings = _SPELLINGS | ({"pt": "pt|et|met"} if transverse else {})
    for name in (name for name in branches if "/" not in name):
        if match := re.fullmatch(rf"(.+?)\.({endings})", name):
            vectors[match[1]] = name
        plain = name.removesuffix(NOSYS)
        for role, spelling in spellings.items():
            if match := re.fullmatch(rf"(.+?)[_.]?({spelling})", plain, re.IGNORECASE):
                groups[match[1]].setdefault(role, name)
    for vector, first in vectors.items():
        yield _Object(re.sub(r"(?i)_?p4$", "", vector), {"vector": vector}, first)
    for stem, found in groups.items():
        if transverse and stem in branches:
            found.setdefault("pt", stem)
        forms = (("pt", "phi"), ("px", "py")) if transverse else (_POLAR, _CARTESIAN)
        if form := next((form for form in forms if found.keys() >= set(form)), None):
            sizes = [role for role in ("mass", "energy") if role in found and not transverse]
            yield _Object(stem, {role: found[role] for role in (*form, *sizes[:1])}, found[form[0]])


class _Drafter:
    def __init__(self, source: Source) -> None:
        self.source, self.questions = source, list[str]()
        self.values = cache(self._values)
        self._found = {x: list(_objects(source.branches, transverse=x)) for x in (False, True)}

    def _values(self, branch: str) -> Array:
        """Those of the first events, or none if they are not plain numbers."""
        try:
            piece = next(self.source.read([branch], 0, min(self.source.entries, _LOOKED_AT)))
            return column_of(branch, piece[branch]).values
        except InputError:
            return np.zeros(0)

    def holds(self, branch: str, *allowed: int) -> bool:
        values = self.values(branch)
        return bool(len(values) and np.isin(abs(values.astype(float)), allowed).all())

    def named(self, pattern: str) -> list[str]:
        return [name for name in self.source.branches if re.fullmatch(pattern, name, re.I)]

    def of(self, found: _Object, pattern: str) -> list[str]:
        """An object's further branches, by the rest of their names."""
        return self.named(rf"{re.escape(found.stem)}[_.]?({pattern})({NOSYS})?")

    def likeliest(self, kind: str) -> tuple[float, list[_Object]]:
        doubts = [(x.doubt(kind), x) for x in self._found[kind == "met"]]
        doubts = [(doubt, x) for doubt, x in doubts if doubt is not None and self._is_filled(x)]
        least = min((doubt for doubt, _ in doubts if doubt is not None), default=np.inf)
        return least, [each for doubt, each in doubts if doubt == least]

    def _is_filled(self, found: _Object) -> bool:
        values = self.values(found.first)
        return len(values) < _FEWEST or bool(
            (abs(values) > 0).any() and values.min() != values.max()
        )

    def table(self, kind: str) -> dict[str, Any]:
        _, found = self.likeliest(kind)
        if len(found) != 1:
            among = f"one of {', '.join(x.first for x in found)}" if found else "its branches"
            self.questions.append(f"[{kind}]: {among}")
            return dict.fromkeys(("pt", "phi") if kind == "met" else (*_POLAR, "mass"), OPEN)
        momentum = found[0].momentum
        if kind != "jets":
            return momentum if kind == "met" else momentum | self._identity(kind, found[0])
        if not momentum.keys() & {"vector", "mass", "energy"}:
            self.questions.append("[jets]: the branch of their mass, or else their energy")
            momentum = momentum | {"mass": OPEN}
        return momentum | self._tags(found[0])

    def _identity(self, kind: str, lepton: _Object) -> dict[str, Any]:
        table: dict[str, Any] = {}
        if charges := self.of(lepton, "q|ch|charge"):
            table["charge"] = charges[0]
        numbers = self.of(lepton, "pdg_?(id)?|p?id|type|flav(ou?r)?")
        if numbers := [name for name in numbers if self.holds(name, 11, 13)]:
            if kind == "lepton":
                table["is_muon"] = f"abs({numbers[0]}) == 13"
            if not charges and "pdg" in numbers[0].lower():
                table["pdg_id"] = numbers[0]
        elif kind == "lepton" and (flags := self.of(lepton, "is_?mu(on)?")):
            table["is_muon"] = f"{flags[0]} > 0"
        tight = [x for x in self.of(lepton, "(is|pass)?_?tight_?(id)?") if self.holds(x, 0, 1)]
        return table | ({"cuts": tight} if tight else {})

    def _tags(self, jets: _Object) -> dict[str, Any]:
        rests = {name: name[len(jets.stem) :].strip("_.") for name in self.of(jets, ".*")}
        found = [
            name
            for name, rest in rests.items()
            if re.search(_TAG, rest, re.I) and not re.search("weight|wgt|sf|eff", rest, re.I)
        ]
        flags = [x for x in found if re.search(_FLAG, rests[x], re.I) or self._is_flag(x)]
        flags = [name for name in flags if _MEDIUM in name.lower()] or flags
        if len(flags) != 1:
            return {"taggers": found} if found else {}
        return {"btag": f"{flags[0]} > 0", "taggers": found}

    def _is_flag(self, branch: str) -> bool:
        return self.holds(branch, 0, 1) and self.values(branch).max() == 1

    def truth(self) -> dict[str, str]:
        """The true neutrino, if one alone is filled."""
        filled, events = self.likeliest("truth")[1], min(self.source.entries, _LOOKED_AT)
        if len(filled) != 1 or len(self.values(filled[0].first)) > events:
            return {}
        return {k: x for k, x in filled[0].momentum.items() if k not in ("mass", "energy")}

    def units(self) -> str:
        found = (self.likeliest(kind)[1] for kind in ("electron", "muon", "lepton", "jets"))
        sizes = np.concatenate([np.zeros(0), *(abs(self.values(x[0].first)) for x in found if x)])
        sizes = sizes[sizes > 0]
        return "MeV" if len(sizes) and np.median(sizes) > _LEAST_MEV else "GeV"

    def leptons(self) -> list[str]:
        doubts = {kind: self.likeliest(kind)[0] for kind in ("electron", "muon", "lepton")}
        apart = [kind for kind in ("electron", "muon") if doubts[kind] < np.inf]
        return apart if apart and max(doubts[k] for k in apart) <= doubts["lepton"] else ["lepton"]


def draft_layout(source: Source) -> Draft:
    """Infer the objects, units, lepton type, taggers, truth and weight."""
    drafter = _Drafter(source)
    top: dict[str, Any] = {"tree": source.tree} if source.tree else {}
    top["units"] = drafter.units()
    if weights := drafter.named("(event|evt|total)?_?(weight|wgt)")[:1]:
        top["weights"] = weights
    tables = {
        "": top,
        "ids": {role: found[0] for role, name in _IDS.items() if (found := drafter.named(name))},
        **{kind: drafter.table(kind) for kind in (*drafter.leptons(), "jets", "met")},
        "truth": drafter.truth(),
    }
    blocks = [
        "\n".join([*[f"[{key}]"] * bool(key), *(f"{k} = {_toml(x)}" for k, x in table.items())])
        for key, table in tables.items()
        if table
    ]
    return Draft("\n\n".join(blocks), drafter.questions)


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
