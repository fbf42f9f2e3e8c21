"""Each event's full distribution of the neutrino's momentum."""

import math
from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np
import torch
from torch import Tensor

from monster_hep import engine
from monster_hep.batch import namespace
from monster_hep.cleaning import Cleaned
from monster_hep.columnar import buffers
from monster_hep.columnar.buffers import Layout
from monster_hep.columnar.results import optional, vector_records, vector_type
from monster_hep.columnar.vectors import four_vectors
from monster_hep.errors import InputError
from monster_hep.kinematics import Array
from monster_hep.modelfile import ModelInfo
from monster_hep.nn.coordinates import cartesian
from monster_hep.nn.density import Densities, Density
from monster_hep.runtimes import Runtime

QUANTITIES = ("px", "py", "pz", "pt", "eta", "w_mass")
_DRAWS = 2048
_GRID_AT_ONCE = 64


def _drawn(quantity: str, density: Density, lepton: Tensor) -> Tensor:
    """Return draws of one quantity, (draws, N)."""
    neutrino = density.sample(_DRAWS, seed=0)
    if quantity in ("pt", "eta"):
        return neutrino[("pt", "eta").index(quantity)]
    if quantity == "w_mass":
        opening = (neutrino[1] - lepton[1]).cosh() - (neutrino[2] - lepton[2]).cos()
        return (2 * lepton[0] * neutrino[0] * opening).sqrt()
    return cartesian(neutrino)[("px", "py", "pz").index(quantity)]


def _smoothed(draws: Tensor, grid: Tensor) -> Tensor:
    """Return a kernel estimate of the draws' density, at half Silverman's width for two peaks."""
    ordered = draws.sort(0).values
    width = 0.33 * (ordered[3 * _DRAWS // 4] - ordered[_DRAWS // 4]) * _DRAWS**-0.2
    scaled, sums = (draws / width).float(), []
    for points in (grid / width).float().split(_GRID_AT_ONCE):
        distance2 = (points.unsqueeze(1) - scaled).square_().clamp_(max=100)
        sums.append(distance2.mul_(-0.5).exp_().mean(1))
    return torch.cat(sums).div(width * math.sqrt(2 * math.pi))


class Posterior:
    """What ``NeutrinoReconstructor.posterior`` returns.

    Every result has one row per input event, None where the event has no answer. Momenta go in
    and out in the units of the call that made it.
    """

    def __init__(
        self,
        runtime: Runtime,
        info: ModelInfo,
        arguments: Mapping[str, Any],
        units: str,
        threads: int,
    ) -> None:
        def with_lepton(values: Array, cleaned: Cleaned) -> Array:
            return namespace(values).concat((cleaned.batch.event[:3], values))

        adapter = engine.adapter_for(info, arguments, units)
        values, status = engine.infer(
            runtime, info, adapter, rows=3 + runtime.rows, finish=with_lepton, threads=threads
        )
        self._xp, self._scale, self._valid = adapter.xp, adapter.scale, status == 0
        self._record, self._behavior = vector_type(arguments["lepton"])
        values = torch.as_tensor(values[:, self._valid], device=runtime.device)
        numbers = adapter.event_numbers(self._xp.nonzero(self._valid)[0])
        self._lepton = values[:3]
        self._densities = Densities(info, values[3:], self._lepton[1:], numbers)

    def __len__(self) -> int:
        return len(self._valid)

    def _rows(self, values: Tensor) -> Array:
        """Turn (..., valid events) into (all events, ...), where the inputs were."""
        values = values.movedim(-1, 0)
        moved = values.cpu().numpy() if self._xp is np else self._xp.from_dlpack(values)
        return buffers.spread(moved, self._valid, self._xp)

    def _array(self, content: Layout) -> ak.Array:
        return ak.Array(optional(content, self._valid), behavior=self._behavior)

    def _vectors(self, **fields: Tensor) -> ak.Array:
        """Return lists of four-vectors from fields of shape (size, valid events)."""
        columns = {name: self._rows(values.float()).reshape(-1) for name, values in fields.items()}
        columns |= {"pt": columns["pt"] / self._scale, "mass": np.zeros_like(columns["pt"])}
        records = vector_records(columns, self._record)
        # Lists of variable length, since a lepton would not broadcast into fixed-size ones.
        offsets = ak.index.Index64(self._xp.arange(len(self) + 1) * len(fields["pt"]))
        return self._array(ak.contents.ListOffsetArray(offsets, records))

    def _gev_per_unit(self, quantity: str) -> float:
        if quantity not in QUANTITIES:
            raise InputError(f"quantity must be one of {', '.join(QUANTITIES)}, not {quantity!r}")
        return 1.0 if quantity == "eta" else self._scale

    @property
    def components(self) -> ak.Array:
        """The K components of each event: four-vectors at their means, with a ``weight``."""

        def describe(density: Density) -> Tensor:
            means = density.coordinates.decode(density.mixture.mean)
            return torch.cat((means, density.mixture.log_weight.exp().unsqueeze(0)))

        pt, eta, phi, weight = self._densities.map(describe, 4)
        return self._vectors(pt=pt, eta=eta, phi=phi, weight=weight)

    @property
    def parameters(self) -> ak.Array:
        """Each component's ``weight``, ``mean`` and ``cholesky``, in the mixture's coordinates."""

        def describe(density: Density) -> Tensor:
            mixture = density.mixture
            (d0, d1, d2), (l10, l20, l21) = mixture.diagonal, mixture.below
            zero = torch.zeros_like(d0)
            factor = (d0, zero, zero, l10, d1, zero, l20, l21, d2)
            return torch.stack((mixture.log_weight.exp(), *mixture.mean, *factor), 1)

        rows = self._rows(self._densities.map(describe, 4))
        cholesky = rows[..., 4:].reshape(*rows.shape[:2], 3, 3)
        fields = {"weight": rows[..., 0], "mean": rows[..., 1:4], "cholesky": cholesky}
        return self._array(ak.zip({k: v.copy() for k, v in fields.items()}, depth_limit=2).layout)

    def log_prob(self, neutrino: Any) -> ak.Array:
        """Return the log density at one neutrino per event, in (px, py, eta) and per GeV^2."""
        pt, eta, phi, _ = four_vectors(neutrino, "neutrino")
        if len(pt) != len(self):
            raise InputError(f"neutrino has {len(pt)} events but the posterior has {len(self)}")
        points = np.stack((pt * self._scale, eta, phi))[:, self._valid]
        values = self._rows(self._densities.map(Density.log_prob, 1, points))
        return ak.Array(optional(ak.contents.NumpyArray(values), self._valid & ~np.isnan(values)))

    def sample(self, n: int, seed: int = 0) -> ak.Array:
        """Return ``n`` four-vectors per event, which depend only on it and on ``seed``."""
        if n < 1:
            raise InputError(f"n must be 1 or more, not {n}")
        pt, eta, phi = self._densities.map(lambda density: density.sample(n, seed).float(), n)
        return self._vectors(pt=pt, eta=eta, phi=phi)

    def marginal(self, quantity: str, values: Any) -> ak.Array:
        """Return each event's density of one quantity on a common grid of ``values``.

        The quantity is "px", "py", "pz", "pt", "eta" or "w_mass". The result is exact where it
        runs along one of the mixture's coordinates: px, py and eta for the paper's network, and
        the W mass for the default one. Otherwise it is a kernel estimate from 2,048 draws.
        """
        scale = self._gev_per_unit(quantity)
        grid = torch.tensor(np.asarray(values, np.float64).reshape(-1, 1) * scale)
        grid = grid.to(self._lepton.device)

        def on_grid(density: Density, lepton: Tensor) -> Tensor:
            if (axis := density.coordinates.axis(quantity)) is None:
                return _smoothed(_drawn(quantity, density, lepton), grid)
            coordinate, slope = axis.to_coordinate(grid)
            return density.mixture.marginal(axis.number, coordinate) * slope

        exact = self._densities.has_axis(quantity)
        densities = self._densities.map(on_grid, len(grid) if exact else _DRAWS, self._lepton)
        return self._array(ak.contents.NumpyArray(self._rows(densities * scale)).to_RegularArray())

    def interval(self, quantity: str, level: float = 0.68) -> ak.Array:
        """Return the ``low`` and ``high`` ends of a central interval; exact where marginals are."""
        scale = self._gev_per_unit(quantity)
        if not 0 < level < 1:
            raise InputError(f"level must be a probability between 0 and 1, not {level}")
        tails = self._lepton.new_tensor([(1 - level) / 2, (1 + level) / 2], dtype=torch.float64)

        def ends(density: Density, lepton: Tensor) -> Tensor:
            if (axis := density.coordinates.axis(quantity)) is None:
                return _drawn(quantity, density, lepton).sort(0).values[(tails * _DRAWS).long()]
            return axis.from_coordinate(density.mixture.quantile(axis.number, tails))

        points = 2 if self._densities.has_axis(quantity) else _DRAWS
        low, high = self._densities.map(ends, points, self._lepton) / scale
        return self._array(ak.zip({"low": self._rows(low), "high": self._rows(high)}).layout)
