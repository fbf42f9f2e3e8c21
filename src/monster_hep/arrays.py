"""The array types that every layer shares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from monster_hep.errors import InputError

Array: TypeAlias = NDArray[Any]
"""A NumPy array. On a GPU, a CuPy array or a tensor stands in, through ``namespace``."""
Numbers: TypeAlias = Any
"""An array or a tensor, of any shape."""
Elementwise = TypeVar("Elementwise", bound=Any)
"""An array or a tensor, in code that suits both."""
Mask: TypeAlias = NDArray[np.bool_]
Positions: TypeAlias = slice | NDArray[np.integer[Any]]
"""Some places along an axis. A slice has explicit ends."""


def namespace(array: Array) -> Any:
    """Return the array-API module that works on ``array``, on the device where it is."""
    if isinstance(array, np.ndarray | np.generic | float):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def columns_at(rows: Array, places: Array) -> Array:
    """Take some columns, all of which exist: NumPy is quicker when it does not check that."""
    taken: Array = rows.take(places, 1, mode="wrap") if namespace(rows) is np else rows[:, places]
    return taken


def spread(values: Array, present: Mask) -> Array:
    """Put ``values`` in the rows that are present, and zero in the others."""
    if len(values) == len(present):
        return values.copy(order="C")
    full = np.zeros_like(values, shape=(len(present), *values.shape[1:]))
    full[present] = values
    return full


def absent(like: Array, length: int = 1) -> Array:
    """What stands for no value: NaN, or else 0."""
    return np.full(length, np.nan if like.dtype.kind == "f" else 0, like.dtype)


def scatter(values: Array, rows: Array, length: int) -> Array:
    """An array with ``values`` at ``rows``, and NaN or 0 elsewhere."""
    result = absent(values, length)
    result[rows] = values
    return result


@dataclass(frozen=True)
class Column:
    """A number per event or, with ``offsets`` (which start at 0), a list of numbers per event."""

    name: str
    values: Array
    offsets: Array | None = None

    def __len__(self) -> int:
        return len(self.values) if self.offsets is None else len(self.offsets) - 1

    @cached_property
    def lists(self) -> Array:
        """The offsets, where a number per event counts as a list of one."""
        return np.arange(len(self) + 1) if self.offsets is None else self.offsets

    @cached_property
    def rows(self) -> Array:
        """The event that each value belongs to."""
        # The lists that have ended before it; for short ones, faster than repeating.
        return np.bincount(self.lists[1:], minlength=1)[:-1].cumsum()

    def equals(self, other: "Column") -> bool:
        """Whether both hold the same values, none of them NaN unless they are one column."""
        return self is other or (
            np.array_equal(self.values, other.values) and np.array_equal(self.lists, other.lists)
        )

    def beside(self, other: "Column") -> Array:
        """The values, checked to belong to the same objects as those of ``other``."""
        if self.lists is not other.lists and not np.array_equal(self.lists, other.lists):
            raise InputError(
                f"{self.name} and {other.name} have different numbers of values in an event, "
                "so they cannot describe the same objects"
            )
        return self.values

    def per_event(self, item: int | None = None) -> Array:
        """One value per event, from a number or a list of at most one; or each list's ``item``."""
        if item is not None:
            rows = np.flatnonzero(np.diff(self.lists) > item)
            return scatter(self.values[self.lists[rows] + item], rows, len(self))
        if self.offsets is None:
            return self.values
        if np.any(np.diff(self.offsets) > 1):
            raise InputError(f"{self.name} has several values in an event, where one is needed")
        return scatter(self.values, self.rows, len(self))
