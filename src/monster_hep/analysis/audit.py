"""What only a whole sample can show: wrong units, an unfilled tagger, files that disagree.

Each chunk gives evidence, which adds up, so that no verdict depends on the chunks' size.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from monster_hep.arrays import Array, Column
from monster_hep.errors import InputError
from monster_hep.events.plausibility import (
    FEWEST_WITNESSES,
    Evidence,
    probed,
    refuse_implausible,
    weigh,
)
from monster_hep.io.layout import LEPTON_TABLES
from monster_hep.io.plan import Plan

_FEWEST_TAGS = 20


def audit(plan: Plan, columns: Mapping[str, Column], file: str) -> Evidence:
    """The evidence of a chunk, before any selection: wrong units would make that take nothing."""

    def sample(branch: str) -> Array:
        column = columns[branch]
        if column.offsets is not None:
            some = probed(len(column))
            starts, stops = column.offsets[:-1][some], column.offsets[1:][some]
            return np.asarray(abs(column.values[starts[stops > starts]]) * plan.units)
        return np.asarray(abs(column.values[probed(len(column))]) * plan.units)

    evidence = Evidence({("units", "read as", "GeV" if plan.units == 1 else "MeV"): 1})
    for key in plan.tables.keys() & {*LEPTON_TABLES, "jets", "met"}:
        branches = plan.tables[key].branches
        size = sample(branches.get("pt") or branches["px"])
        evidence += weigh({"lepton" if key in LEPTON_TABLES else key: size})
    if isinstance(branch := plan.conditions.get("met_resolution"), str):
        evidence += weigh({"met_resolution": sample(branch)})
    if tagger := plan.tables["jets"].btag:
        scores = columns[tagger.branch].values
        evidence["tagger", "seen", tagger.branch] = len(scores)
        evidence["tagger", "filled", tagger.branch] = any(map(_has_a_score, (scores[:64], scores)))
    return evidence + Evidence(("choice", *pair, file) for pair in plan.choices().items())


def varied_alike(names: Sequence[str], file: str) -> Evidence:
    """The evidence that holds the files of a sample to the same variations."""
    return Evidence([("choice", "variations", ", ".join(sorted(names)) or "none", file)])


def _has_a_score(values: Array) -> bool:
    """Placeholders are NaN, whole negative numbers, and in a branch of floats nothing but zeros."""
    if values.dtype.kind != "f":
        return bool((values >= 0).any())
    return bool(((values > 0) | (values != values.round()) & np.isfinite(values)).any())


def judge(evidence: Evidence, counts: Mapping[str, int] | None = None) -> None:
    """Raise what the evidence shows. ``counts`` are the outcomes of all its events, once known."""
    units = "MeV" if evidence["units", "read as", "MeV"] else "GeV"
    refuse_implausible(evidence, units, 'set units = "{}" in the layout')
    chosen: dict[str, tuple[str, str]] = {}
    for key, count in sorted(evidence.items()):
        match key:
            case "tagger", "seen", branch if count >= _FEWEST_TAGS:
                if not evidence["tagger", "filled", branch]:
                    raise InputError(
                        f"{branch} holds nothing but placeholders: choose another tagger"
                    )
            case "choice", what, value, file:
                other, other_file = chosen.setdefault(what, (value, file))
                if other != value:
                    raise InputError(
                        f"the files of one sample differ in their {what}: {other_file} has "
                        f"{other}, and {file} has {value}. Run them apart, or give one layout"
                    )
    causes = {cause: n for cause, n in (counts or {}).items() if n and cause != "no_lepton"}
    if sum(causes.values()) >= FEWEST_WITNESSES and "ok" not in causes:
        listed = ", ".join(f"{n:,} {cause.replace('_', ' ')}" for cause, n in causes.items())
        raise InputError(f"none of the selected events can be reconstructed: {listed}")


def choices_in(evidence: Evidence) -> Evidence:
    """The part of the evidence that other files must agree with, from one file for each choice."""
    return Evidence({key[1:3]: key for key in evidence if key[0] == "choice"}.values())
