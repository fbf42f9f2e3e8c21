"""The truth of a chunk's events, from named branches or from a generator record."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from monster_hep.analysis.tables import Columns, Fields, collection, first, passes, prefixed, single
from monster_hep.arrays import Array, Column, scatter
from monster_hep.events.vectors import polar
from monster_hep.io.cuts import Cut
from monster_hep.io.layout import Table
from monster_hep.io.plan import RECORD, Plan, has_tops
from monster_hep.model.signature import LEPTON_PREFIXES, Signature
from monster_hep.physics.ancestry import Particles, from_partons
from monster_hep.physics.truth import GeneratorRecord, matched_jets, nearest_jet


class Truth(NamedTuple):
    """What ``Events.truth`` holds but the jets; and by role, the direction of each one's quark.

    A labelled jet stands in for its quark. Real ones can be ``merged`` into one jet.
    """

    rows: Fields
    quarks: dict[str, Fields]
    merged: bool = False

    def with_jets(self, jets: Fields, like: Column) -> Fields:
        """The rows, and each role's index among some jets."""
        if self.merged:
            indices = matched_jets(list(self.quarks.values()), jets, like)
        else:
            indices = [nearest_jet(quark, jets, like) for quark in self.quarks.values()]
        return self.rows | {f"{k}_index": x for k, x in zip(self.quarks, indices, strict=True)}


def true_event(plan: Plan, columns: Columns, leptons: Fields, jets: Fields, like: Column) -> Fields:
    """``Events.truth``, given the selected leptons' rows and every jet."""
    if not plan.tables.keys() & {"truth", *RECORD}:
        return {}
    truth = read_truth(plan.tables, columns, plan.units, leptons, plan.signature, plan.labels)
    return truth.with_jets(jets, like)


@np.errstate(all="ignore")
def read_truth(
    tables: Mapping[str, Table],
    columns: Columns,
    units: float,
    leptons: Fields | None,
    signature: Signature | None,
    labels: bool,
) -> Truth:
    """A signature's vectors; with ``labels``, the decay, the top mass and the quarks too."""
    if kind := next(iter(tables.keys() & RECORD), None):
        record = {role: columns[name] for role, name in tables[kind].branches.items()}
        particles = Particles(record) if kind == "particles" else from_partons(record)
        with_quarks = labels and (kind == "particles" or "t b pt" in record)
        truth = _from_record(particles, units, leptons, signature, labels, with_quarks)
    else:
        table = tables["truth"]
        stored = {role: columns[at].per_event(table.item) for role, at in table.branches.items()}
        truth = Truth(prefixed("neutrino_", _known(polar(stored, units))), {})
        truth.rows.update({"decay": stored["decay"]} if "decay" in stored else {})
        truth.rows.update({"top_mass": stored["top_mass"] * units} if "top_mass" in stored else {})
    targets = {k.removeprefix("target "): x for k, x in tables.items() if k.startswith("target ")}
    for name, table in targets.items():
        if not table.jet:
            truth.rows.update(prefixed(f"{name}_", _known(single(table, columns, units))))
    if "leptonic_top_mass" in truth.rows:  # with two leptons, the top's has that name already
        truth.rows.setdefault("top_mass", truth.rows["leptonic_top_mass"])
    if label := tables.get("label"):
        cuts = {_own_b(signature): label.leptonic_b} if label.leptonic_b else {}
        cuts |= {name: table.jet for name, table in targets.items() if table.jet}
        truth.quarks.update(_labelled(label, cuts, columns, units))
    return truth


def _own_b(signature: Signature | None) -> str:
    """The role of the b that goes with the neutrino."""
    return "b_lep" if signature and "b_lep" in signature.roles else "b"


def _from_record(
    particles: Particles,
    units: float,
    leptons: Fields | None,
    signature: Signature | None,
    labels: bool,
    with_quarks: bool,
) -> Truth:
    charges = (1, -1) if signature and has_tops(signature) and signature.leptons == 2 else (0,)
    records = [GeneratorRecord(particles, _direction(leptons, q), q) for q in charges]
    own, vectors = records[0], [record.neutrino() for record in records]
    quarks = {_own_b(signature): own.b_quark()} if with_quarks else {}
    names: tuple[str, ...] = ("neutrino",)
    if signature and has_tops(signature):
        names, vectors = tuple(signature.vectors), [*vectors, own.top(), own.top(other=True)]
        if with_quarks and signature.leptons == 2:
            quarks["bbar"] = own.b_quark(other=True)
        elif with_quarks:
            quarks["b_had"] = own.b_quark(other=True)
            quarks["q1"], quarks["q2"] = own.w_quarks()
    rows: Fields = {}
    for name, vector in zip(names, vectors, strict=True):
        rows |= prefixed(f"{name}_", _known(polar(vector, units)))
    if labels:
        decay = own.decay() if len(records) == 1 else (own.decay() | records[1].decay()) & 1
        rows |= {"decay": decay, "top_mass": own.top_mass() * units}
    found = {role: quark for role, quark in quarks.items() if quark is not None}
    return Truth(rows, found if len(found) == len(quarks) else {}, merged=len(found) > 1)


def _direction(leptons: Fields | None, charge: int) -> Fields | None:
    """Of the first lepton, or of the one of two that has some charge."""
    if leptons is None:
        return None
    one, other = LEPTON_PREFIXES
    if not charge or f"{one}charge" not in leptons:
        return None if charge else {name: leptons[one + name] for name in ("eta", "phi")}
    is_first = leptons[f"{one}charge"] * charge > 0
    return {k: np.where(is_first, leptons[one + k], leptons[other + k]) for k in ("eta", "phi")}


def _labelled(
    jets: Table, cuts: Mapping[str, Cut], columns: Columns, units: float
) -> dict[str, Fields]:
    """By role, the first jet that passes its cut. Roles with one cut take successive jets."""
    like, momenta = first(jets, columns), collection(jets, columns, units)
    found, taken = {}, Counter[Cut]()
    for role, cut in cuts.items():
        marked = np.flatnonzero(passes(cut, columns, like))
        rows = like.rows[marked]
        marked = marked[np.arange(len(rows)) - np.searchsorted(rows, rows) == taken[cut]]
        found[role] = {
            k: scatter(x[marked], like.rows[marked], len(like)) for k, x in momenta.items()
        }
        taken[cut] += 1
    return found


def _known(vector: Fields) -> Fields:
    """Ntuples mark a missing particle with zeros or a negative number; here it is NaN."""
    known: Array = np.isfinite(list(vector.values())).all(axis=0) & (vector["pt"] > 0)
    return vector if known.all() else {k: np.where(known, x, np.nan) for k, x in vector.items()}
