"""A tree together with its truth, which another tree holds for other events in another order."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np

from monster_hep.arrays import Array, scatter
from monster_hep.errors import InputError
from monster_hep.events.buffers import column_of
from monster_hep.io.sources import Arrays, Source

_BLOCK = 100_000
_FURTHER_KEYS = ("mcChannelNumber",)
_MIXER = 0x2545F4914F6CDD1D


class Joined:
    """A ``Source`` that also has the branches of another, as NaN or 0 for events which that lacks.

    Args:
        own: The events.
        other: Their truth. An event that it holds twice has none.
        ids: The branches that tell events apart, with ``event`` among them.
    """

    def __init__(self, own: Source, other: Source, ids: Mapping[str, str]) -> None:
        self._own, self._other = own, other
        self.tree, self.entries, self.trees = own.tree, own.entries, own.trees
        self.branches: Mapping[str, Any] = {**other.branches, **own.branches}
        both = own.branches.keys() & other.branches.keys()
        if ids.get("event") not in both:
            raise InputError(f"the tree {other.tree} shares no event number with {own.tree}")
        self._keys = [name for name in (*ids.values(), *_FURTHER_KEYS) if name in both]

    def sibling(self, tree: str) -> Source:
        return self._own.sibling(tree)

    def boundaries(self, names: Sequence[str]) -> Sequence[int]:
        return self._own.boundaries([name for name in names if name in self._own.branches])

    def read(self, names: Sequence[str], start: int, stop: int) -> Iterator[Arrays]:
        foreign = [name for name in names if name not in self._own.branches]
        own = [name for name in (*names, *self._keys) if name not in foreign]
        for arrays in self._own.read(own, start, stop):
            arrays |= self._matched(foreign, self._key(arrays)) if foreign else {}
            yield {name: arrays[name] for name in names}

    def _key(self, arrays: Arrays) -> Array:
        key: Any = 0
        for name in self._keys:
            key = key * _MIXER + column_of(name, arrays[name]).per_event().astype(np.int64)
        return np.asarray(key)

    def _blocks(self, names: Sequence[str], blocks: Collection[int]) -> Iterator[Arrays]:
        for block in blocks:
            stop = min((block + 1) * _BLOCK, self._other.entries)
            yield from self._other.read(names, block * _BLOCK, stop)

    @cached_property
    def _index(self) -> tuple[Array, Array]:
        """The other tree's keys in order, and the entry of each, or -1."""
        blocks = range(max(-(-self._other.entries // _BLOCK), 1))
        every = np.concatenate([self._key(x) for x in self._blocks(self._keys, blocks)])
        keys, entries, counts = np.unique(every, return_index=True, return_counts=True)
        last = np.iinfo(np.int64).max
        return np.append(keys, last), np.append(np.where(counts == 1, entries, -1), -1)

    def _matched(self, names: Sequence[str], wanted: Array) -> Arrays:
        keys, entries = self._index
        place = np.searchsorted(keys, wanted)
        rows = np.flatnonzero((keys[place] == wanted) & (entries[place] >= 0))
        rows = rows[np.argsort(entries[place[rows]])]
        block, within = np.divmod(entries[place[rows]], _BLOCK)
        blocks = np.unique(block).tolist() or [0]
        parts = [
            {k: column_of(k, arrays[k]).per_event()[within[block == number]] for k in names}
            for number, arrays in zip(blocks, self._blocks(names, blocks), strict=True)
        ]
        return {
            name: ak.Array(scatter(np.concatenate([x[name] for x in parts]), rows, len(wanted)))
            for name in names
        }
