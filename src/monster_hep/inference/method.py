"""What networks and classical solvers have in common, and their call on awkward arrays."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Protocol

import awkward as ak

from monster_hep.events import lazy
from monster_hep.events.arguments import Arguments, momenta_read
from monster_hep.events.flat import EventSource, FlatResult
from monster_hep.events.results import to_awkward
from monster_hep.model.signature import Signature


class Method(Protocol):
    """A way to reconstruct events."""

    @property
    def signature(self) -> Signature: ...

    def solve(self, source: EventSource) -> FlatResult:
        """Answer every event, in GeV."""


def call_flat(method: Method, arguments: Mapping[str, Any], units: str) -> FlatResult:
    """Answer a call's arguments with flat columns, in the call's units."""
    source = Arguments(arguments, method.signature, units)
    result = method.solve(source)
    for name in method.signature.momenta if source.scale != 1 else ():
        result.columns[name] /= source.scale
    return result


def _eager(method: Method, units: str, /, **arguments: Any) -> ak.Array:
    return to_awkward(call_flat(method, arguments, units), arguments["lepton"])


def call(method: Method, arguments: Mapping[str, Any], units: str) -> ak.Array:
    """Answer a call's arguments with records, as lazily as they came."""
    return lazy.call(partial(_eager, method, units), arguments, momenta_read(method.signature))
