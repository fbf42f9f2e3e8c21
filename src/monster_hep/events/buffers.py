"""Flat buffers from awkward layouts.

Every awkward operation has a fixed cost and most touch every field. Walking the layout instead
reads only the fields and rows asked for, whatever slices, masks and unions lie above them.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import awkward as ak
import numpy as np

from monster_hep.arrays import Array, Column, Mask, Positions, scatter, spread
from monster_hep.errors import InputError

Layout: TypeAlias = Any
"""A node of an awkward array."""
Gathered: TypeAlias = tuple[list[Array], Mask | None]
"""Equally long arrays, and which of their rows are not None (None itself when all are)."""


def array_module(layout: Layout) -> Any:
    """Return NumPy, or CuPy for a layout on the GPU."""
    if layout.backend.name == "cpu":
        return np
    if layout.backend.name != "cuda":
        raise InputError(f"arrays of the {layout.backend.name} backend are not supported")
    import cupy

    return cupy


def _loaded(holder: Any) -> Array:
    data = holder.data
    loaded: Array = data.materialize() if hasattr(data, "materialize") else data
    return loaded


def positions(rows: Positions, xp: Any) -> Array:
    """Return ``rows`` as an array."""
    return xp.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def count(rows: Positions) -> int:
    """Return the number of ``rows``."""
    return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)


def both(a: Mask | None, b: Mask | None) -> Mask | None:
    """Combine two presence masks."""
    return b if a is None else a if b is None else a & b


def _step_down(layout: Layout, rows: Positions) -> tuple[Positions, Mask | None]:
    """Follow one index or option node: the rows in its content, and which are present."""
    if layout.is_indexed:
        rows = _loaded(layout.index)[rows]
        present = rows >= 0 if layout.is_option else None
    elif isinstance(layout, ak.contents.UnmaskedArray):
        present = None
    else:
        masked = layout.to_ByteMaskedArray() if hasattr(layout, "lsb_order") else layout
        present = (_loaded(masked.mask)[rows] != 0) == masked.valid_when
    if present is None or present.all():
        return rows, None
    return positions(rows, array_module(layout))[present], present


def gather(
    layout: Layout, rows: Positions, read: Callable[[Layout, Positions], Gathered]
) -> Gathered:
    """Apply ``read`` to whatever lies under indices, options and unions; None rows become zero."""
    if layout.is_indexed or layout.is_option:
        rows, present = _step_down(layout, rows)
        columns, inner = gather(layout.content, rows, read)
        if present is None:
            return columns, inner
        columns = [spread(column, present) for column in columns]
        return columns, present if inner is None else spread(inner, present)
    if not layout.is_union:
        return read(layout, rows)
    xp = array_module(layout)
    tags, index = _loaded(layout.tags)[rows], _loaded(layout.index)[rows]
    chosen = [xp.nonzero(tags == tag)[0] for tag in range(len(layout.contents))]
    parts = [gather(c, index[at], read) for c, at in zip(layout.contents, chosen, strict=True)]
    present = xp.ones(len(tags), bool)
    alternatives = zip(*(part for part, _ in parts), strict=True)
    columns = [xp.empty(len(tags), xp.result_type(*column)) for column in alternatives]
    for at, (part, inner) in zip(chosen, parts, strict=True):
        for column, values in zip(columns, part, strict=True):
            column[at] = values
        if inner is not None:
            present[at] = inner
    return columns, present


def numbers(layout: Layout, rows: Positions, name: str) -> tuple[Array, Mask | None]:
    """Return one number per row, and which are present."""

    def read(leaf: Layout, at: Positions) -> Gathered:
        if leaf.is_unknown:
            return [array_module(leaf).zeros(0, np.float32)], None
        if not leaf.is_numpy or leaf.inner_shape or leaf.dtype.kind not in "biuf":
            raise InputError(f"{name} must hold plain numbers, not {leaf.form.type}")
        return [_loaded(leaf)[at]], None

    (values,), present = gather(layout, rows, read)
    return values, present


def innermost(layout: Layout) -> Layout:
    """Return the node under any indices and options."""
    while layout.is_indexed or layout.is_option:
        layout = layout.content
    return layout


def is_list(layout: Layout) -> bool:
    """Whether each row holds a list."""
    layout = innermost(layout)
    return bool(layout.is_list or (layout.is_numpy and layout.inner_shape))


def _bounds(layout: Layout, rows: Positions) -> Gathered:
    if isinstance(layout, ak.contents.ListOffsetArray):
        offsets = _loaded(layout.offsets)
        starts, stops = offsets[:-1][rows], offsets[1:][rows]
    elif isinstance(layout, ak.contents.ListArray):
        starts, stops = _loaded(layout.starts)[rows], _loaded(layout.stops)[rows]
    else:
        size = layout.inner_shape[0] if layout.is_numpy else layout.size
        starts = positions(rows, array_module(layout)).astype(np.int64) * size
        stops = starts + size
    starts = starts.astype(np.int64, copy=False)
    return [starts, stops - starts], None


def list_bounds(layout: Layout, rows: Positions) -> tuple[Layout, Array, Array, Mask | None]:
    """Return the content of a list layout, and each row's start, length and presence."""
    (starts, counts), present = gather(layout, rows, _bounds)
    lists = innermost(layout)
    return (lists.to_RegularArray() if lists.is_numpy else lists).content, starts, counts, present


def items(starts: Array, counts: Array, xp: Any) -> Positions:
    """Return the content rows of all the lists, in order."""
    if len(starts) == 0:
        return slice(0, 0)
    ends = counts.cumsum()
    shift = starts + counts - ends
    total = int(ends[-1])
    if total == 0 or (shift == shift[0]).all():
        first = int(shift[0]) if total else 0
        return slice(first, first + total)
    rows: Array = xp.arange(total) + xp.repeat(shift, counts)
    return rows


def column_of(name: str, array: ak.Array) -> Column:
    """Take an array's buffers. None becomes NaN or 0 for an event, and is dropped in a list."""
    layout, rows = array.layout, slice(0, len(array))
    if not is_list(layout):
        values, present = numbers(layout, rows, name)
        if present is not None:
            values = scatter(values[present], np.flatnonzero(present), len(present))
        return Column(name, values)
    if isinstance(layout, ak.contents.ListOffsetArray):
        offsets = _loaded(layout.offsets).astype(np.int64, copy=False)
        content, at = layout.content, slice(int(offsets[0]), int(offsets[-1]))
        values, present = numbers(content, at, name)
        offsets = offsets - at.start if at.start else offsets
    else:
        content, starts, counts, _ = list_bounds(layout, rows)
        values, present = numbers(content, items(starts, counts, np), name)
        offsets = np.append(0, counts.cumsum())
    if present is None:
        return Column(name, values, offsets)
    return Column(name, values[present], np.append(0, present.cumsum())[offsets])
