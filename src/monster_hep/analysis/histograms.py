"""Filling histograms from columns that may hold None."""

from typing import Any

import awkward as ak
import hist
import numpy as np

from monster_hep.errors import InputError


def fill(histogram: hist.Hist[Any], *, weight: Any = None, **values: Any) -> hist.Hist[Any]:
    """Fill like ``histogram.fill``, leaving out entries where a value or weight is None or NaN.

    Args:
        histogram: The histogram to fill.
        weight: A number, or one weight per event.
        **values: By axis name: one category or number for all, or numbers with one row per
            event. Rows may be lists, such as posterior draws; each item gets its event's weight.

    Returns:
        ``histogram``.

    Raises:
        InputError: If the arrays differ in length.

    Examples:
        >>> fill(hist.new.Regular(2, 0, 2, name="x").Double(), x=ak.Array([0.5, None])).values()
        array([1., 0.])
    """
    arguments = values if weight is None else values | {"weight": weight}
    columns = {name: value for name, value in arguments.items() if not np.isscalar(value)}
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(
            f"The arrays to fill differ in length ({lengths}): apply the same selection to each."
        )
    # Lists of fixed size would broadcast as in NumPy, across events instead of within them.
    jagged = [ak.from_regular(ak.nan_to_none(column), axis=None) for column in columns.values()]
    aligned = ak.broadcast_arrays(*jagged)  # also spreads each None to the other arrays
    flat = {name: ak.ravel(ak.drop_none(x)) for name, x in zip(columns, aligned, strict=True)}
    return histogram.fill(**arguments | flat)
