"""One branch as NumPy buffers, on which a selection costs far less than on awkward arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from monster_hep.columnar import buffers
from monster_hep.errors import InputError

Array = NDArray[Any]


@dataclass(frozen=True)
class Column:
    """A number per event or, with ``offsets`` (which start at 0), a list of numbers per event."""

    name: str
    values: Array
    offsets: Array | None = None

    @classmethod
    def of(cls, name: str, array: ak.Array) -> "Column":
        """Take an array's buffers. None becomes NaN or 0 for an event, and is dropped in a list."""
        layout, rows = array.layout, slice(0, len(array))
        if not buffers.is_list(layout):
            values, present = buffers.numbers(layout, rows, name)
            if present is not None:
                values = scatter(values[present], np.flatnonzero(present), len(present))
            return cls(name, values)
        content, starts, counts, _ = buffers.list_bounds(layout, rows)
        values, present = buffers.numbers(content, buffers.items(starts, counts, np), name)
        offsets = np.append(0, counts.cumsum())
        if present is None:
            return cls(name, values, offsets)
        return cls(name, values[present], np.append(0, present.cumsum())[offsets])

    def __len__(self) -> int:
        return len(self.values) if self.offsets is None else len(self.offsets) - 1

    @cached_property
    def lists(self) -> Array:
        """The offsets, where a number per event counts as a list of one."""
        return np.arange(len(self) + 1) if self.offsets is None else self.offsets

    @cached_property
    def rows(self) -> Array:
        """The event that each value belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.lists))

    def beside(self, other: "Column") -> Array:
        """The values, checked to belong to the same objects as those of ``other``."""
        if not np.array_equal(self.lists, other.lists):
            raise InputError(
                f"{self.name} and {other.name} have different numbers of values in an event, "
                "so they cannot describe the same objects"
            )
        return self.values

    def per_event(self) -> Array:
        """One value per event, from a number or a list of at most one."""
        if self.offsets is None:
            return self.values
        if np.any(np.diff(self.offsets) > 1):
            raise InputError(f"{self.name} has several values in an event, where one is needed")
        return scatter(self.values, self.rows, len(self))


def filled(values: Any, missing: float) -> Array:
    """A rectangular array in NumPy, with ``missing`` in place of None."""
    return np.asarray(ak.to_numpy(ak.fill_none(values, missing)))


def scatter(values: Array, rows: Array, length: int) -> Array:
    """An array with ``values`` at ``rows``, and NaN or 0 elsewhere."""
    result = np.full(length, np.nan if values.dtype.kind == "f" else 0, values.dtype)
    result[rows] = values
    return result


def as_awkward(
    data: Array | Mapping[str, Array], *, offsets: Array | None = None, valid: Array | None = None
) -> ak.Array:
    """Wrap buffers, without a copy, as numbers or records: in lists, or None where not valid."""
    if isinstance(data, Mapping):
        fields = [ak.contents.NumpyArray(values) for values in data.values()]
        layout = ak.contents.RecordArray(fields, list(data))
    else:
        layout = ak.contents.NumpyArray(data)
    if offsets is not None:
        layout = ak.contents.ListOffsetArray(ak.index.Index64(offsets), layout)
    if valid is not None:
        layout = ak.contents.ByteMaskedArray(ak.index.Index8(valid.view(np.int8)), layout, True)
    return ak.Array(layout)
