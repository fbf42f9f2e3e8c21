"""Calls on arrays without data: dask-awkward's, and the typetracers that plan what to read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import awkward as ak

from monster_hep.events.vectors import Quantities, choose_fields


def _is_dask(value: Any) -> bool:
    return type(value).__module__.startswith("dask_awkward")


def _is_tracer(value: Any) -> bool:
    return isinstance(value, ak.Array) and value.layout.backend.name == "typetracer"


@dataclass(frozen=True)
class _OnPartition:
    function: Callable[..., ak.Array]
    names: tuple[str, ...]
    reads: Mapping[str, Quantities]

    def __call__(self, *values: Any) -> ak.Array:
        return call(self.function, dict(zip(self.names, values, strict=True)), self.reads)


def _traced(name: str, value: Any, wanted: Quantities | None) -> Any:
    """Mark what a real call would read, and return an empty array of the same type."""
    if not _is_tracer(value):
        return value[:0] if getattr(value, "ndim", 0) else value
    if wanted is None:
        ak.typetracer.touch_data(value)
    else:
        for field in choose_fields(tuple(value.fields), wanted, name).values():
            ak.typetracer.touch_data(value[field])
    return ak.Array(value.layout.form.length_zero_array(), behavior=value.behavior)


def call(
    function: Callable[..., ak.Array], arguments: Mapping[str, Any], reads: Mapping[str, Quantities]
) -> ak.Array:
    """Return ``function(**arguments)``, of the same laziness.

    Of the arguments named in ``reads`` only the momentum fields count as read; of others, all.
    """
    if any(map(_is_dask, arguments.values())):
        import dask_awkward

        on_partition = _OnPartition(function, tuple(arguments), reads)
        return dask_awkward.map_partitions(on_partition, *arguments.values(), label="neutrino")
    if not any(map(_is_tracer, arguments.values())):
        return function(**arguments)
    empty = function(**{name: _traced(name, x, reads.get(name)) for name, x in arguments.items()})
    return ak.Array(empty.layout.to_typetracer(forget_length=True), behavior=empty.behavior)
