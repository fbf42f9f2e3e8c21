"""Fitting a layout and the user's options to the branches that one file has."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from monster_hep.errors import InputError
from monster_hep.io.cuts import Cut
from monster_hep.io.layout import BUILT_IN, LEPTON_TABLES, Layout, Table, load_layout
from monster_hep.io.names import corrections, matches, nearest, resolved, taggers, weights_of
from monster_hep.io.options import ReadOptions
from monster_hep.io.variations import CORRECTED
from monster_hep.model.signature import CONDITIONS, DILEPTON, LEPTON_JETS, Signature

_FLAT_NAMES = {
    "met": Table(branches={"pt": "{name}_pt", "phi": "{name}_phi"}),
    "truth": Table(branches={"pt": "{name}_pt", "eta": "{name}_eta", "phi": "{name}_phi"}),
}
RECORD = {"particles", "partons"}
"""The tables that hold a generator record."""
NONE = "none"
"""As the tagger or the weight: use none."""


@dataclass(frozen=True)
class Plan:
    """Exactly what to read and how to select, with every choice made and every branch present."""

    tables: Mapping[str, Table]
    units: float
    cuts: tuple[Cut, ...]
    conditions: Mapping[str, Any]
    weights: tuple[str, ...]
    extras: Mapping[str, str]
    signature: Signature | None
    min_jets: int
    min_btags: int
    labels: bool = True
    unweighted: Cut | None = None

    @property
    def leptons(self) -> int:
        """How many an event must have."""
        return self.signature.leptons if self.signature else 1

    @property
    def branches(self) -> list[str]:
        """The branches to read."""
        names = [name for table in self.tables.values() for name in table.needs()]
        names += [x for cut in (*self.cuts, self.unweighted) if cut for x in cut.branches]
        given = (self.conditions.get("met_resolution"), *self.conditions.get("met_covariance", ()))
        names += [name for name in (*given, *self.weights) if isinstance(name, str)]
        return list(dict.fromkeys([*names, *self.extras.values()]))

    def without_labels(self) -> "Plan":
        """The same, for a reader that needs no truth but the vectors."""
        return replace(self, tables=without_labels(self.tables, self.signature), labels=False)

    def without_weights(self) -> "Plan":
        """The same, for a reader that needs none."""
        return replace(self, weights=(), unweighted=None)

    def choices(self) -> dict[str, str]:
        """Whatever the files of one sample must agree on."""
        tables = {key: self.tables[key] for key in (*LEPTON_TABLES, "jets") if key in self.tables}
        listed: dict[str, Iterable[object]] = {
            **{f"cuts on {key}": table.cuts for key, table in tables.items()},
            **{key: list(table.branches.values())[:1] for key, table in tables.items()},
            "cuts on events": self.cuts,
            "b-tag": [self.tables["jets"].btag or NONE],
            "MET": self.tables["met"].needs(),
            "weight": self.weights,
        }
        return {key: ", ".join(map(str, items)) or "none" for key, items in listed.items()}

    def describe(self) -> str:
        """The choices that change the physics, in one line."""
        parts = [
            f"b-tag: {self.tables['jets'].btag or NONE}",
            f"MET: {', '.join(self.tables['met'].needs())}",
        ]
        parts += [f"{name}: {value}" for name, value in self.conditions.items()]
        if self.min_jets or self.min_btags:
            parts.append(f"at least {self.min_jets} jets, {self.min_btags} tagged")
        return "; ".join(parts)


def find_layout(available: Collection[str], signature: Signature | None = None) -> Layout:
    """As ``built_in_layout``, where there must be one."""
    if layout := built_in_layout(available, signature):
        return layout
    raise InputError(
        f"the branches fit no built-in layout ({', '.join(BUILT_IN)}): pass --layout auto, or "
        "a TOML file, which 'monster-hep inspect' drafts"
    )


def built_in_layout(available: Collection[str], signature: Signature | None) -> Layout | None:
    """The first whose marks are among the branches. The two flows' files have the same ones."""

    def fits(layout: Layout) -> bool:
        pt = layout.tables["jets"].branches["pt"]
        return all(matches(mark, available) for mark in layout.marks or [f"{pt}|{pt}{CORRECTED}"])

    if layout := next(filter(fits, map(load_layout, BUILT_IN)), None):
        is_pair = layout.name == "nuflows" and signature and signature.leptons == 2
        return load_layout("nu2flows") if is_pair else layout
    if any(name.startswith("MET_Core_") for name in available):
        raise InputError(
            "ATLAS PHYSLITE stores only the soft terms of MET: build the final MET, then call "
            "NeutrinoReconstructor with units='MeV', or write an ntuple and give its --layout"
        )
    return None


def make_plan(
    layout: Layout, options: ReadOptions, available: Collection[str], signature: Signature | None
) -> Plan:
    """Resolve every name, or raise an error that lists the candidates."""
    corrected = corrections(layout.corrected, available)
    available = {**dict.fromkeys(available), **corrected}.keys()
    layout = resolved(layout, available)
    absent = {name for name in layout.optional if name not in available}
    tables = {}
    for key in layout.tables.keys() & {*LEPTON_TABLES, "ids"}:
        table = layout.tables[key]
        if table.names:
            table = _named(layout, key, (choices(layout, key, available) or table.names)[0])
        if not absent & {table.branches.get("pt"), table.branches.get("px")}:
            tables[key] = _without(table, absent)
    tables = dict(sorted(tables.items()))
    if not tables.keys() & set(LEPTON_TABLES):
        raise InputError(f"no leptons: found none of {', '.join(sorted(absent))}")
    jets = _without(layout.tables["jets"], absent)
    tables["jets"] = replace(jets, btag=_btag(jets, options.btag, available), leptonic_b=None)
    tables["met"] = _met(layout, options.met, available)
    _check_covariance(layout, options, available)
    for key in ("jets", "met"):
        branches = {role: corrected.get(x, x) for role, x in tables[key].branches.items()}
        tables[key] = replace(tables[key], branches=branches)
    used = [cut for table in tables.values() for cut in (*table.cuts, table.btag) if cut]
    weights = tuple(name for name in options.weight if name.lower() != NONE)
    weights = weights if options.weight else weights_of(layout, used, available)
    unweighted = layout.unweighted if weights and not options.weight else None
    if options.truth is not None:
        tables |= truth_tables(layout, options.truth, available, signature)
    plan = Plan(
        tables=tables,
        units=layout.units,
        cuts=_remaining(layout.cuts, absent),
        conditions={k: x for k in CONDITIONS if (x := getattr(options, k)) is not None},
        weights=weights,
        unweighted=unweighted if unweighted and unweighted.branch in available else None,
        extras={name: _jet_branch(jets, name, available) for name in options.extras},
        signature=signature,
        min_jets=options.min_jets,
        min_btags=options.min_btags,
    )
    for name in plan.branches:
        if name not in available:
            if several := [each for each in available if each.endswith(f".{name}")]:
                several = [each for each in several if "/" not in each]
                raise InputError(
                    f"{name!r} is part of several branches: say which of {', '.join(several[:8])}"
                )
            raise InputError(f"no branch {name!r}; the nearest are {nearest(name, available)}")
    return plan


def truth_tables(
    layout: Layout, name: str, available: Collection[str], signature: Signature | None = None
) -> dict[str, Table]:
    """Where the truth is: in a ``RECORD``, or in ``truth``, the jets' ``label`` and targets."""
    layout = resolved(layout, available)
    tables = _neutrino_tables(layout, name, available)
    if signature is None or (tables.keys() & RECORD and has_tops(signature)):
        return tables
    targets = _target_tables(layout, signature, available)
    if any(table.jet for table in targets.values()):
        tables.setdefault("label", Table(branches=layout.tables["jets"].branches))
    return tables | targets


def has_tops(signature: Signature | None) -> bool:
    """Whether it is of a final state whose tops a generator record can give."""
    known = (LEPTON_JETS.final_state, DILEPTON.final_state)
    return signature is not None and signature.final_state in known


def _neutrino_tables(layout: Layout, name: str, available: Collection[str]) -> dict[str, Table]:
    if name == "auto":
        found = [_named(layout, "truth", each) for each in choices(layout, "truth", available)]
        found += [table for key, table in layout.tables.items() if key == "truth"]
    else:
        found = [_named(layout, "truth", name)]
    jets = layout.tables["jets"]
    absent = {name for name in layout.optional if name not in available}
    for table in (_without(table, absent) for table in found):
        if _present(table, available):
            if jets.leptonic_b is None or jets.leptonic_b.branch not in available:
                return {"truth": table}
            label = Table(branches=jets.branches, leptonic_b=jets.leptonic_b)
            return {"truth": table, "label": label}
    if name == "auto" and "particles" in layout.tables:
        particles = _without(layout.tables["particles"], absent)
        if _present(particles, available):
            return {"particles": particles}
    if name == "auto" and "partons" in layout.tables:
        partons = layout.tables["partons"]
        quarks = [x for role, x in partons.branches.items() if " b " in role]
        partons = partons if all(x in available for x in quarks) else _without(partons, quarks)
        if _present(partons, available):
            return {"partons": partons}
    if name == "auto":
        raise InputError(
            "no generator record or true neutrino: use simulation, and name the branches with "
            "--truth NAME (NAME_pt, NAME_eta, NAME_phi) or in the layout's [truth]"
        )
    wanted = found[0].needs()
    raise InputError(
        f"no truth in {', '.join(wanted)}: try --truth auto; the nearest branches are "
        f"{nearest(wanted[0], available)}"
    )


def without_labels(
    tables: Mapping[str, Table], signature: Signature | None = None
) -> dict[str, Table]:
    """The tables, less what only training and evaluation read of the truth."""
    kept = {key: table for key, table in tables.items() if key != "label" and not table.jet}
    for key in kept.keys() & {"truth", "particles"}:
        labels = ("decay", "top_mass", *["mass"] * (not has_tops(signature)))
        kept[key] = _without(kept[key], [kept[key].branches.get(role, "") for role in labels])
    return kept


def no_truth_for(vector: str) -> InputError:
    """The error for a vector that is needed and that the input lacks."""
    return InputError(f"no truth for {vector}: give its branches as [targets.{vector}] of a layout")


def _target_tables(
    layout: Layout, signature: Signature, available: Collection[str]
) -> dict[str, Table]:
    """The truth of a model's other outputs than the neutrino and the leptonic b."""
    tables = {}
    for name in (*signature.vectors, *signature.roles):
        if name in layout.targets and _present(layout.targets[name], available):
            tables[f"target {name}"] = table = layout.targets[name]
            is_massive = signature.outputs.get(name) == "massive_vector"
            if is_massive and not table.branches.keys() & {"mass", "energy"}:
                raise InputError(f"[targets.{name}] needs a mass or an energy")
        elif name in signature.named("vector") and name != "neutrino":
            raise no_truth_for(name)
    return tables


def choices(layout: Layout, key: str, available: Collection[str]) -> list[str]:
    """The layout's names for ``met`` or ``truth`` that the file has."""
    names = layout.tables.get(key, Table()).names
    tables = {name: _without(_named(layout, key, name), layout.optional) for name in names}
    return [name for name, table in tables.items() if _present(table, available)]


def _btag(jets: Table, text: str | None, available: Collection[str]) -> Cut | None:
    found = taggers(jets, available)
    if text is not None and text.strip().lower() == NONE:
        return None
    if text is not None:
        cut = Cut.parse(text)
    elif jets.btag is not None:
        cut = jets.btag
    elif len(found) == 1:
        cut = Cut(found[0])  # Reading it fails, asking for a threshold, unless it holds 0 and 1.
    else:
        listed = ", ".join(found) or f"{NONE}, {nearest(f'{jets.prefix}btag', available)}"
        raise InputError(f"choose a b-tagger with --btag BRANCH[:THRESHOLD], from: {listed}")
    branch = _jet_branch(jets, cut.branch, available)
    if branch not in available and found:
        raise InputError(f"no b-tag branch {cut.branch!r}; the taggers are {', '.join(found)}")
    return replace(cut, branch=branch)


def default_met(layout: Layout, available: Collection[str]) -> str | None:
    """The MET that goes with the file's jets; None if that is the user's to choose."""
    table, found = layout.tables["met"], choices(layout, "met", available)
    has, lacks = (
        [name in available for name in x] for x in (table.rather_with, table.rather_without)
    )
    if table.rather in found and any(has) and not any(lacks):
        return table.rather
    return None if len(found) > 1 and table.names[0] not in found else (found or table.names)[0]


def _check_covariance(layout: Layout, options: ReadOptions, available: Collection[str]) -> None:
    """One MET's covariance goes with another only if the user has named both."""
    if options.met_covariance and options.met is None:
        owner = str(options.met_covariance[0]).partition("_")[0]
        if owner in choices(layout, "met", available) and owner != default_met(layout, available):
            raise InputError(
                f"the covariance is {owner}'s, but this file's default is "
                f"{default_met(layout, available)}: choose the MET with --met NAME"
            )


def _met(layout: Layout, name: str | None, available: Collection[str]) -> Table:
    table, found = layout.tables["met"], choices(layout, "met", available)
    if name is None and not table.names:
        return table
    if (name := name or default_met(layout, available)) is None:
        raise InputError(f"choose the MET with --met NAME, from: {', '.join(found)}")
    table = _named(layout, "met", name)
    if found and not _present(table, available):
        raise InputError(f"no MET collection {name!r}; the choices are {', '.join(found)}")
    return table


def _named(layout: Layout, key: str, name: str) -> Table:
    table = layout.tables.get(key, Table())
    template = table if table.names else _FLAT_NAMES[key]
    filled = {role: text.replace("{name}", name) for role, text in template.branches.items()}
    return replace(template, branches=filled, names=())


def _jet_branch(jets: Table, name: str, available: Collection[str]) -> str:
    prefixed = jets.prefix + name
    return prefixed if name not in available and prefixed in available else name


def _present(table: Table, available: Collection[str]) -> bool:
    return all(name in available for name in table.needs())


def _without(table: Table, absent: Collection[str]) -> Table:
    """The table less the quantities and cuts whose optional branches the file lacks."""
    return replace(
        table,
        branches={role: name for role, name in table.branches.items() if name not in absent},
        cuts=_remaining(table.cuts, absent),
    )


def _remaining(cuts: Iterable[Cut], absent: Collection[str]) -> tuple[Cut, ...]:
    return tuple(filter(None, (cut.without(absent) for cut in cuts)))
