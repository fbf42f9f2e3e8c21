"""Settling a dataset's result once all its chunks are in: each input once, in the order given."""

import inspect
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from coffea.processor import Runner

from monster_hep.analysis.audit import choices_in, judge
from monster_hep.errors import InputError
from monster_hep.events.plausibility import Evidence
from monster_hep.io.inputs import InputFile

SHARES = "shares"
"""The key, until ``postprocess``, of what each input added to a result."""


def share_of(result: Mapping[str, Any], evidence: Evidence, stale: Counter[int]) -> dict[str, Any]:
    """A copy of a chunk's sums, which coffea adds up for each input.

    If coffea planned its chunks for an earlier file of that name, ``stale`` has the chunk's
    length under the file's.
    """
    views = [histogram.view(flow=True) for histogram in result["histograms"].values()]
    bins = [np.stack((view.value, view.variance)).reshape(2, -1) for view in views]
    return {
        "bins": np.concatenate([np.zeros((2, 0)), *bins], 1),
        "counts": result["counts"].copy(),
        "sum_of_weights": result["sum_of_weights"],
        "files": list(result.get("files", ())),
        "evidence": evidence,
        "stale": stale,
    }


def fileset_order() -> dict[str, int]:
    """The place of each file in the fileset of the ``Runner`` that is calling, if one is.

    coffea merges chunks in any order and tells a processor nothing of their places.
    """
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), Runner):
        frame = frame.f_back
    fileset = frame.f_locals.get("fileset") if frame else None
    if isinstance(fileset, Mapping):
        groups = (x.get("files", ()) if isinstance(x, Mapping) else x for x in fileset.values())
        names = [str(name) for group in groups for name in group]
    else:
        names = [item.filename for item in fileset] if isinstance(fileset, list) else []
    return {name: place for place, name in reversed(list(enumerate(names)))}


def settle(result: dict[str, Any], order: Mapping[str, int]) -> None:
    """Judge a dataset as a whole, and keep one name's share of each input that had several."""
    shares = result.pop(SHARES, {})
    kept: dict[tuple[str, str], str] = {}
    for uuid, tree, name in sorted(shares, key=lambda key: (order.get(key[2], len(order)), key)):
        kept.setdefault((uuid, tree), name)
    _refuse_replaced(shares)
    own = [shares[(*key, name)] for key, name in kept.items()]
    for share in own:
        judge(share["evidence"], share["counts"])
    judge(Evidence(key for share in own for key in choices_in(share["evidence"])))
    sources = tuple(":".join(filter(None, (name, tree))) for (_, tree), name in kept.items())
    if "files" in result and own:
        result["files"] = list(dict.fromkeys(x for share in own for x in _by_entry(share["files"])))
    if "rows" in result:
        result["rows"] = replace(result["rows"], order=sources)
    if len(own) == len(shares):
        return
    if "rows" in result:
        chunks = tuple(pair for pair in result["rows"].chunks if pair[0].source in sources)
        result["rows"] = replace(result["rows"], chunks=chunks)
    result["counts"] = sum((share["counts"] for share in own), Counter())
    result["sum_of_weights"] = sum(share["sum_of_weights"] for share in own)
    bins = np.sum([share["bins"] for share in own], axis=0)
    for histogram in result["histograms"].values():
        view = histogram.view(flow=True)
        view.value, view.variance = bins[:, : view.size].reshape(2, *view.shape)
        bins = bins[:, view.size :]


def _refuse_replaced(shares: Mapping[tuple[str, str, str], Any]) -> None:
    versions = Counter((tree, name) for _, tree, name in shares)
    for (_, tree, name), share in shares.items():
        if versions[tree, name] > 1 or any(n != read for n, read in share["stale"].items()):
            raise InputError(
                f"{InputFile(name)} was replaced after coffea had looked at it: run again, with "
                "a new Runner(metadata_cache={})"
            )


def _by_entry(files: list[str]) -> list[str]:
    return sorted(files, key=lambda path: path.rpartition("_")[2])
