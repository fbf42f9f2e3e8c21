"""Reading one table of a layout from a chunk's branches."""

from collections.abc import Mapping

import numpy as np

from monster_hep.arrays import Array, Column, Mask
from monster_hep.events.vectors import polar
from monster_hep.io.cuts import Cut
from monster_hep.io.layout import Table

Columns = Mapping[str, Column]
Fields = dict[str, Array]


def prefixed(prefix: str, fields: Fields) -> Fields:
    """The same fields under longer names."""
    return {prefix + name: values for name, values in fields.items()}


def first(table: Table, columns: Columns) -> Column:
    """A column that has the lengths of a table's lists."""
    return columns[next(iter(table.branches.values()))]


def passes(cut: Cut, columns: Columns, like: Column) -> Mask:
    """Whether each object passes a cut."""
    return cut.passes(lambda branch: columns[branch].beside(like))


def event_passes(cut: Cut, columns: Columns) -> Mask:
    """Whether each event passes a cut."""
    return cut.passes(lambda branch: columns[branch].per_event())


def pass_all(table: Table, columns: Columns) -> Mask:
    """Whether each object passes all of its table's cuts."""
    like = first(table, columns)
    passed = np.ones(len(like.values), bool)
    for cut in table.cuts:
        passed &= passes(cut, columns, like)
    return passed


def collection(table: Table, columns: Columns, units: float) -> Fields:
    """The momenta of a table with a list for each event, in GeV."""
    like = first(table, columns)
    return polar({role: columns[at].beside(like) for role, at in table.branches.items()}, units)


def single(table: Table, columns: Columns, units: float) -> Fields:
    """The momenta of a table with one object for each event, in GeV."""
    return polar(
        {role: columns[at].per_event(table.item) for role, at in table.branches.items()}, units
    )
