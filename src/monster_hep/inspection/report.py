"""``mh.inspect``: what a file holds, what it leaves to choose, and how to run on it."""

import os
import shlex
from dataclasses import dataclass, field, replace

import numpy as np

from monster_hep.analysis.audit import audit, judge
from monster_hep.analysis.selection import select
from monster_hep.errors import InputError
from monster_hep.events.buffers import column_of
from monster_hep.events.plausibility import Evidence
from monster_hep.inspection.draft import draft_layout
from monster_hep.io.inputs import InputFile, resolve_inputs
from monster_hep.io.layout import LEPTON_TABLES, Layout
from monster_hep.io.options import ReadOptions
from monster_hep.io.plan import (
    Plan,
    choices,
    default_met,
    find_layout,
    is_physlite,
    make_plan,
    taggers,
    truth_tables,
)
from monster_hep.io.reader import open_with_layout, read_columns
from monster_hep.io.sources import Source
from monster_hep.model.file import load
from monster_hep.model.signature import Signature

_EXAMINED = 10_000
_OPEN_TAGGER = "TAGGER:THRESHOLD"


@dataclass
class Inspection:
    """What ``mh.inspect`` found; ``print`` it for a report.

    Attributes:
        file: The file's path.
        tree: Its tree or HDF5 group.
        entries: The number of entries.
        layout: The layout's name, or None if none fits.
        mets: The MET collections to choose from.
        taggers: The b-taggers to choose from.
        cuts: The cuts on each kind of lepton.
        examined: The number of entries, from the start, that the next two were counted in.
        selected: Those that pass the selection.
        with_truth: The selected ones with a true neutrino, or None if the file has no truth.
        command: The ``apply`` command, with capitals where a choice is still to be made.
        toml: A layout to start from, if none fits.
        problem: Why the file cannot be used as it is.
    """

    file: str
    tree: str | None
    entries: int
    layout: str | None = None
    mets: list[str] = field(default_factory=list)
    taggers: list[str] = field(default_factory=list)
    cuts: dict[str, list[str]] = field(default_factory=dict)
    examined: int = 0
    selected: int = 0
    with_truth: int | None = None
    command: str | None = None
    toml: str | None = None
    problem: str | None = None

    def __str__(self) -> str:
        rows = {
            "file": self.file,
            "tree": self.tree,
            "entries": f"{self.entries:,}",
            "layout": self.layout,
            "MET": ", ".join(self.mets),
            "taggers": ", ".join(self.taggers),
            **{key: ", ".join(cuts) for key, cuts in self.cuts.items()},
            "problem": self.problem,
        }
        if self.problem is None:
            first = "first " if self.examined < self.entries else ""
            rows["selected"] = f"{self.selected:,} of the {first}{self.examined:,} entries"
            usable = f"a true neutrino in {self.with_truth or 0:,} of the selected"
            rows["truth"] = "none" if self.with_truth is None else usable
        lines = [f"{label:<9} {text}" for label, text in rows.items() if text]
        if self.toml:
            lines += ["", 'Save this as layout.toml, check it, and fill in each "?":']
            lines += ["", self.toml]
        if self.command:
            lines += ["", self.command]
        return "\n".join(lines)


def inspect(
    file: str | os.PathLike[str], *, read: ReadOptions | None = None, model: str | None = None
) -> Inspection:
    """Find a file's layout, its MET and tagger choices, the selection's yield and its truth.

    Args:
        file: A ROOT, Parquet or HDF5 file. Of a glob or fileset, the first file.
        read: The choices already made.
        model: The model to select for: "dilepton" takes two leptons.

    Raises:
        InputError: The file cannot be opened. One that opens but cannot be used is reported.

    Examples:
        >>> import monster_hep as mh
        >>> found = inspect(mh.sample_path())
        >>> found.layout, found.selected, found.taggers
        ('nanoaod', 2000, ['btag'])
    """
    read, signature = read or ReadOptions(), load(model).info.signature if model else None
    first = resolve_inputs(file)[0]
    with open_with_layout(first, read) as (source, layout):
        found = Inspection(str(first), source.tree, source.entries)
        try:
            layout = layout or find_layout(source.branches, signature)
            read = _examine(found, first, source, layout, read, signature)
        except InputError as error:
            found.problem = str(error)
            if found.layout is not None or is_physlite(source.branches):
                return found
            found.toml = draft_layout(source.tree, source.branches)
            read = replace(read, layout="layout.toml")
    words = ["monster-hep", "apply", os.fspath(file), "-o", "neutrinos.root"]
    words += ["--model", model] if model else []
    for name, value in vars(read).items():
        if value and name not in ("truth", "weight", "extras"):
            parts = value if isinstance(value, tuple) else [value]
            words += [f"--{name.replace('_', '-')}", ",".join(map(str, parts))]
    found.command = shlex.join(words)
    return found


def _examine(
    found: Inspection,
    file: InputFile,
    source: Source,
    layout: Layout,
    read: ReadOptions,
    signature: Signature | None,
) -> ReadOptions:
    """Fill in the findings, and return the options with a placeholder for each open choice."""
    jets, available = layout.tables["jets"], source.branches
    found.layout = layout.name
    found.mets = choices(layout, "met", available)
    found.taggers = taggers(jets, available)
    trial = replace(
        read, truth=read.truth or ("auto" if _has_truth(layout, source, signature) else None)
    )
    # The lepton yield depends on neither of these choices, so any candidate serves to count it.
    if read.met is None and found.mets and default_met(layout, available) is None:
        trial, read = replace(trial, met=found.mets[0]), replace(read, met="MET_NAME")
    if read.btag is None and jets.btag is None and found.taggers and not read.min_btags:
        trial = replace(trial, btag=f"{found.taggers[0]}:0")
        if len(found.taggers) > 1 or not _is_flag(source, jets.prefix + found.taggers[0]):
            read = replace(read, btag=_OPEN_TAGGER)

    plan = make_plan(layout, trial, available, signature)
    found.cuts = _describe_cuts(plan)
    found.examined = min(source.entries, _EXAMINED)
    found.with_truth = None if trial.truth is None else 0
    for columns in read_columns(file, source, plan.branches, range(found.examined), _EXAMINED):
        evidence = audit(plan, columns, found.file)
        if read.btag == _OPEN_TAGGER:  # the one that stands in may be unfilled
            evidence = Evidence({key: n for key, n in evidence.items() if key[0] != "tagger"})
        judge(evidence)
        selected = select(plan, columns).present()[0]
        found.selected += len(selected)
        if found.with_truth is not None:
            found.with_truth += int(np.isfinite(selected.truth["neutrino_pt"]).sum())
    return read


def _has_truth(layout: Layout, source: Source, signature: Signature | None) -> bool:
    try:
        truth_tables(layout, "auto", source.branches, signature)
    except InputError:
        return False
    return True


def _is_flag(source: Source, branch: str) -> bool:
    pieces = source.read([branch], 0, min(source.entries, _EXAMINED))
    return all(np.isin(column_of(branch, piece[branch]).values, (0, 1)).all() for piece in pieces)


def _describe_cuts(plan: Plan) -> dict[str, list[str]]:
    cuts = {
        key: [f"pt > {table.min_pt:g}", f"abs(eta) < {table.max_eta:g}", *map(str, table.cuts)]
        for key, table in plan.tables.items()
        if key in LEPTON_TABLES
    }
    return cuts | {"event": [str(cut) for cut in plan.cuts]}
