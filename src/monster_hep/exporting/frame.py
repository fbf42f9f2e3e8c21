"""What the engine does before and after a network, as nodes around its graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from monster_hep.events import cleaning
from monster_hep.exporting.symbols import Symbol, stack
from monster_hep.model.info import ModelInfo
from monster_hep.model.signature import Signature


@dataclass(frozen=True)
class Prepared:
    """A network's inputs, with events last, and what its answer then needs.

    Attributes:
        passed: Each slot's index among the caller's jets, or -1, (slots, N).
    """

    event: Symbol
    jets: Symbol
    valid: Symbol
    passed: Symbol
    unseen_variance: Symbol | None


def given_rows(signature: Signature) -> list[str]:
    """The rows of the event that a caller gives. The other conditions are fixed."""
    return [row for row in signature.event_rows if row not in signature.condition_rows]


def _is_sane(rows: Mapping[str, Symbol], dimensions: int) -> Symbol:
    low, high = cleaning.limits(tuple(rows)).reshape(2, -1, *[1] * dimensions)
    values = stack(list(rows.values()))
    sane: Symbol = (values >= low) & (values <= high)
    return sane.all()


def prepare(event: Symbol, jets: Symbol, info: ModelInfo, told: Mapping[str, float]) -> Prepared:
    """Judge events (N, rows), then cut, sort and truncate their jets (N, J, rows)."""
    graph, signature = event.graph, info.signature
    names = given_rows(signature)
    rows = dict(zip(names, graph("Transpose", event).rows(len(names)), strict=True))
    resolution, unseen = rows["met_resolution"], None
    rows["met_resolution"] = (resolution > 0).where(resolution, 0)
    if "met_resolution" not in signature.conditions:
        rows["met_resolution"] = rows["met_resolution"].clip(0, 0)
    slots = graph("Pad", graph("Transpose", jets), [0, 0, 0, 0, 1, 0])  # so that there is one
    each = dict(zip(signature.jet_rows, slots.rows(len(signature.jet_rows)), strict=True))

    is_tag = each["btag"].equals(0) | each["btag"].equals(1)
    valid = _is_sane(rows, 1) & (_is_sane(each, 2) & is_tag | each["pt"].equals(0)).all()
    if signature.charge and signature.leptons == 2:
        valid &= rows["lepton_charge"] * rows["lepton2_charge"] < 0
    rows = {name: valid.where(row, 1) for name, row in rows.items()}
    if "met_resolution" in signature.conditions:
        rows["met_resolution"], unseen = cleaning.within_range(rows["met_resolution"], signature)
    fixed = [rows["met_pt"] * 0 + told.get(name, 0) for name in signature.condition_rows]

    leptons = [(rows[f"{x}eta"], rows[f"{x}phi"]) for x in signature.lepton_prefixes]
    kept = cleaning.passes_jet_cuts(each, leptons, info.cuts) & valid
    most = graph("ReduceMax", graph("ReduceSum", kept.float(), [0], keepdims=0))
    width = most.clip(1, cleaning.MAX_JETS).cast(onnx.TensorProto.INT64)
    pt, order = graph.several("TopK", 2, kept.where(each["pt"], 0), width, axis=0)
    filled = pt > 0
    chosen = [filled.where(graph("GatherElements", x, order, axis=0), 0) for x in each.values()]
    passed = filled.where(order.cast(onnx.TensorProto.FLOAT), -1)
    return Prepared(stack([*rows.values(), *fixed]), stack(chosen), valid, passed, unseen)


def finish(answer: Symbol, prepared: Prepared, signature: Signature) -> dict[str, Symbol]:
    """An answer's rows as the reconstructor gives them, and whether each event is ``valid``."""
    names = signature.answer_rows
    rows: dict[str, Any] = dict(zip(names, answer.rows(len(names)), strict=True))
    valid = prepared.valid & (abs(answer) <= np.finfo(np.float32).max).all()
    for name in signature.named("radius") if prepared.unseen_variance is not None else ():
        rows[name] = cleaning.widened(rows[name], prepared.unseen_variance)
    rows = {name: valid.where(row, 0) for name, row in rows.items()}
    for name in signature.named("jet"):
        slot = stack([rows[name].clip(0)]).cast(onnx.TensorProto.INT64)
        (index,) = answer.graph("GatherElements", prepared.passed, slot, axis=0).rows(1)
        rows[name] = (valid & (rows[name] >= 0)).where(index, -1)
    return rows | {"valid": valid}
