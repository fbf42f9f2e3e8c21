"""The classical solvers, as methods and as functions."""

from dataclasses import dataclass
from typing import Annotated, Any

import awkward as ak
import numpy as np
from pydantic import Field

from monster_hep.arrays import Array, spread
from monster_hep.events.cleaning import judge
from monster_hep.events.flat import Events, EventSource, FlatResult
from monster_hep.events.plausibility import check_sample
from monster_hep.inference.engine import even_chunks
from monster_hep.inference.method import call
from monster_hep.model.signature import Signature
from monster_hep.options import checked_call
from monster_hep.physics import wmass
from monster_hep.physics.kinematics import MAX_PT, W_MASS, Momentum

_CHUNK = 16384
_ROWS = ("lepton_pt", "lepton_eta", "lepton_phi", "lepton_mass", "met_pt", "met_phi")


@dataclass(frozen=True)
class WMassSolver:
    """The method behind ``solve_w_mass``."""

    w_mass: float = W_MASS
    root: wmass.Root = "smaller"
    complex_roots: wmass.ComplexRoots = "real"

    signature = Signature(
        collection="NeutrinoW",
        outputs={"neutrino": "vector", "pz_other": "momentum", "is_complex": "flag"},
        jets=False,
    )

    def solve(self, source: EventSource) -> FlatResult:
        chunks = [self._solved(source, chunk) for chunk in even_chunks(len(source), _CHUNK)]
        rows = chunks[0]
        if len(chunks) > 1:
            rows = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in rows}
        return FlatResult.of(rows, rows["status"], self.signature)

    @np.errstate(all="ignore")
    def _solved(self, source: EventSource, chunk: slice) -> dict[str, Array]:
        every = source.read(chunk)
        events, places = Events(every.status, every.columns, {}, every.counts).present()
        check_sample(events, source.units)
        values = source.xp.array([events.columns[name] for name in _ROWS], np.float64)
        *lepton, met, phi = values
        rows = wmass.solve(Momentum(*lepton), met, phi, self.w_mass, self.root, self.complex_roots)
        status = judge(values, _ROWS)
        for column in rows.values() if status.any() else ():
            column[status != 0] = 0
        if isinstance(places, slice):
            return rows | {"status": status}
        present = every.status == 0
        rows = {name: spread(column, present) for name, column in rows.items()}
        return rows | {"status": every.status + spread(status, present)}


@checked_call
def solve_w_mass(
    lepton: Any,
    met: Any,
    *,
    w_mass: Annotated[float, Field(gt=0, lt=2 * MAX_PT)] = W_MASS,
    root: wmass.Root = "smaller",
    complex_roots: wmass.ComplexRoots = "real",
    units: str = "GeV",
) -> ak.Array:
    """Solve m(lepton + neutrino) = ``w_mass`` for the neutrino's pz, in float64.

    Args:
        lepton: One lepton, or None, per event.
        met: The missing transverse momentum.
        w_mass: In GeV, whatever ``units`` is.
        root: Of two real roots, the "smaller" in |pz| or the one "nearest" the lepton's pz.
        complex_roots: With no real root, take the "real" part, "scale" MET down until mT is the
            W mass, or "shift" MET by the least amount that does so.
        units: "GeV" or "MeV", of the inputs and of the result.

    Returns:
        Per event, None or a four-vector that adds to ``lepton``, with two more fields:
        ``pz_other``, the root not chosen, and ``is_complex``.

    Examples:
        >>> lepton = ak.Array([{"pt": 40.0, "eta": 0.5, "phi": 1.0}])
        >>> neutrino = solve_w_mass(lepton, ak.Array([{"pt": 30.0, "phi": -1.0}]))[0]
        >>> print(f"{neutrino.pz:.1f} or {neutrino.pz_other:.1f}")
        -33.6 or 104.7
    """
    return call(WMassSolver(w_mass, root, complex_roots), {"lepton": lepton, "met": met}, units)
