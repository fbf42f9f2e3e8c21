"""``mh.inspect``: what a file holds, what it leaves to choose, and how to run on it."""

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from monster_hep.analysis.audit import audit, judge
from monster_hep.analysis.selection import select
from monster_hep.analysis.varying import Stored, varied_trees
from monster_hep.errors import InputError
from monster_hep.events.buffers import column_of
from monster_hep.io.draft import draft_layout
from monster_hep.io.inputs import InputFile, resolve_inputs
from monster_hep.io.layout import AUTO, LEPTON_TABLES, Layout, is_auto, parse_layout
from monster_hep.io.names import resolved, taggers
from monster_hep.io.options import ReadOptions
from monster_hep.io.plan import (
    NONE,
    Plan,
    built_in_layout,
    choices,
    default_met,
    make_plan,
    truth_tables,
)
from monster_hep.io.reader import open_with_layout, read_columns, reading, with_truth
from monster_hep.io.sources import Source
from monster_hep.model.file import load
from monster_hep.model.signature import Signature

_EXAMINED = 10_000
_LISTED = 8
_OPEN = ":THRESHOLD"


@dataclass
class Inspection:
    """What ``mh.inspect`` found; ``print`` it for a report.

    Attributes:
        file: The file's path.
        tree: Its tree or HDF5 group.
        entries: The number of entries.
        layout: The layout's name, "auto" if it is drafted, or None if none fits.
        mets: The MET collections to choose from.
        taggers: The b-taggers to choose from.
        cuts: The cuts on each kind of lepton.
        weights: The layout's, whose product weights training, evaluation and histograms.
        variations: Those that the file stores.
        examined: The number of entries, from the start, that the next two were counted in.
        selected: Those that pass the selection.
        with_truth: The selected ones with a true neutrino, or None if the file has no truth.
        choose: What the user must still decide.
        command: The ``apply`` command, with capitals where a choice is still to be made.
        toml: The drafted layout, if no built-in one fits.
        problem: Why the file cannot be used as it is.
    """

    file: str
    tree: str | None
    entries: int
    layout: str | None = None
    mets: list[str] = field(default_factory=list)
    taggers: list[str] = field(default_factory=list)
    cuts: dict[str, list[str]] = field(default_factory=dict)
    weights: list[str] = field(default_factory=list)
    variations: list[str] = field(default_factory=list)
    examined: int = 0
    selected: int = 0
    with_truth: int | None = None
    choose: list[str] = field(default_factory=list)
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
            "weights": ", ".join(self.weights),
            "varied": ", ".join(self.variations[:_LISTED])
            + f" and {len(self.variations) - _LISTED} more" * (len(self.variations) > _LISTED),
            "problem": self.problem,
        }
        if self.problem is None and self.layout:
            first = "first " if self.examined < self.entries else ""
            rows["selected"] = f"{self.selected:,} of the {first}{self.examined:,} entries"
            usable = f"a true neutrino in {self.with_truth or 0:,} of the selected"
            rows["truth"] = "none" if self.with_truth is None else usable
        lines = [f"{label:<9} {text}" for label, text in rows.items() if text]
        lines += [f"{'choose':<9} {choice}" for choice in self.choose]
        if self.toml:
            complete = "--layout auto means this. To change it, save it and give that file:"
            gaps = 'Save this as layout.toml, and fill in each "?":'
            lines += ["", complete if self.layout else gaps, "", self.toml]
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
        model: The model to select for: "dilepton" takes two leptons. Left out, that is tried if
            no event has just one.

    Raises:
        InputError: The file cannot be opened. One that opens but cannot be used is reported.

    Examples:
        >>> import monster_hep as mh
        >>> found = inspect(mh.sample_path())
        >>> found.layout, found.selected, found.taggers
        ('nanoaod', 2000, ['btag'])
    """
    read, first = read or ReadOptions(), resolve_inputs(file)[0]
    named = replace(read, layout=None) if is_auto(read.layout) else read
    with open_with_layout(first, named) as (source, layout):
        found, chosen = _inspect(first, source, layout, read, model)
        if model is None and found.examined and not found.selected:
            pairs = _inspect(first, source, layout, read, "dilepton")
            if pairs[0].selected:
                (found, chosen), model = pairs, "dilepton"
    if found.problem:
        return found
    read = chosen
    words = ["monster-hep", "apply", os.fspath(file), "-o", "neutrinos.root"]
    words += ["--model", model] if model else []
    for name, value in vars(read).items():
        if value and name not in ("truth", "weight", "extras"):
            parts = value if isinstance(value, tuple) else [value]
            words += [f"--{name.replace('_', '-')}", ",".join(map(str, parts))]
    found.command = shlex.join(words)
    return found


def _inspect(
    file: InputFile, source: Source, layout: Layout | None, read: ReadOptions, model: str | None
) -> tuple[Inspection, ReadOptions]:
    """The findings, and the options with a placeholder for each open choice."""
    found = Inspection(str(file), source.tree, source.entries)
    signature = load(model).info.signature if model else None
    try:
        if layout is None and not is_auto(read.layout):
            layout = built_in_layout(source.branches, signature)
        if layout is None:
            draft = reading(file, lambda: draft_layout(source))
            found.toml, found.choose = draft.text, draft.questions
            if draft.questions:
                return found, replace(read, layout="layout.toml")
            layout, read = parse_layout(draft.text, AUTO), replace(read, layout=AUTO)
        with suppress(InputError):  # a truth that cannot be joined is none
            source = with_truth(source, layout)
        return found, _examine(found, file, source, layout, read, signature)
    except InputError as error:
        found.problem = str(error)
        return found, read


def _examine(
    found: Inspection,
    file: InputFile,
    source: Source,
    layout: Layout,
    read: ReadOptions,
    signature: Signature | None,
) -> ReadOptions:
    found.layout, available = layout.name, source.branches
    jets = resolved(layout, available).tables["jets"]
    found.mets = choices(layout, "met", available)
    found.taggers = taggers(jets, available)
    trial = replace(
        read, truth=read.truth or ("auto" if _has_truth(layout, source, signature) else None)
    )
    # The lepton yield depends on neither of these choices, so any candidate serves to count it.
    if read.met is None and found.mets and default_met(layout, available) is None:
        trial, read = replace(trial, met=found.mets[0]), replace(read, met="MET_NAME")
        found.choose.append("a MET")
    if read.btag is None and jets.btag is None and not read.min_btags:
        names = found.taggers
        if not names:
            trial, read = replace(trial, btag=NONE), replace(read, btag=NONE)
            found.taggers = [NONE]
        elif not all(_is_flag(source, jets.prefix + name) for name in names[:2]):
            open_choice = ("TAGGER" if len(names) > 1 else names[0]) + _OPEN
            trial, read = replace(trial, btag=NONE), replace(read, btag=open_choice)
            found.choose.append(f"{'a tagger and its' if len(names) > 1 else 'a'} threshold")
        elif len(names) > 1:
            trial, read = replace(trial, btag=names[0]), replace(read, btag="TAGGER")
            found.choose.append("a tagger")

    plan = make_plan(layout, trial, available, signature)
    found.cuts, found.weights = _describe_cuts(plan), list(plan.weights)
    applied = make_plan(layout, replace(trial, truth=None, weight=(NONE,)), available, signature)
    with suppress(InputError):  # they are not those of this layout
        stored = Stored.of(applied, available).replacements
        found.variations = list(stored or varied_trees(source, applied.branches))
    found.examined = min(source.entries, _EXAMINED)
    found.with_truth = None if trial.truth is None else 0
    for columns in read_columns(file, source, plan.branches, range(found.examined), _EXAMINED):
        judge(audit(plan, columns, found.file))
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
    found = [column_of(branch, piece[branch]).values for piece in pieces]
    return all(np.isin(x, (0, 1)).all() and (len(x) or x.dtype.kind != "f") for x in found)


def _describe_cuts(plan: Plan) -> dict[str, list[str]]:
    cuts = {
        key: [f"pt > {table.min_pt:g}", f"abs(eta) < {table.max_eta:g}", *map(str, table.cuts)]
        for key, table in plan.tables.items()
        if key in LEPTON_TABLES
    }
    cuts["jet"] = [str(cut) for cut in plan.tables["jets"].cuts]
    return cuts | {"event": [str(cut) for cut in plan.cuts]}
