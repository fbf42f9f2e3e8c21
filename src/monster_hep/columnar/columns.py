"""One branch as NumPy buffers, on which a selection costs far less than on awkward arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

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
        layout = ak.materialize(array).layout
        if array.ndim == 1:
            return cls(name, _numbers(name, array))
        if array.ndim != 2:
            raise InputError(f"{name} holds {array.type.content}, not numbers or lists of numbers")
        if isinstance(layout, ak.contents.ListOffsetArray) and layout.content.is_numpy:
            offsets = layout.offsets.data.astype(np.int64, copy=False)
            return cls(name, layout.content.data[offsets[0] : offsets[-1]], offsets - offsets[0])
        array = ak.drop_none(ak.fill_none(array, [], axis=0), axis=1)
        counts = np.broadcast_to(ak.to_numpy(ak.num(array)), len(array))
        return cls(name, _numbers(name, ak.flatten(array)), np.append(0, np.cumsum(counts)))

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


def scatter(values: Array, rows: Array, length: int) -> Array:
    """An array with ``values`` at ``rows``, and NaN or 0 elsewhere."""
    result = np.full(length, _missing(values), values.dtype)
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


def _numbers(name: str, array: ak.Array) -> Array:
    values = ak.to_numpy(array)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.type.content}, not numbers")
    return np.asarray(np.ma.filled(values, _missing(values)))


def _missing(values: Array) -> float:
    return np.nan if values.dtype.kind == "f" else 0
