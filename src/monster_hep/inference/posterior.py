"""Each event's full distribution of the momenta that a model reconstructs."""

import copy
import math
from typing import Annotated, Any

import awkward as ak
import numpy as np
import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from monster_hep.arrays import Array, namespace, spread
from monster_hep.errors import InputError
from monster_hep.events.buffers import Layout
from monster_hep.events.cleaning import Cleaned
from monster_hep.events.flat import EventSource
from monster_hep.events.objects import given_vectors
from monster_hep.events.results import (
    indices,
    lists,
    optional,
    records,
    result_records,
    vector_type,
)
from monster_hep.inference.engine import Request
from monster_hep.inference.runtimes import Runtime
from monster_hep.model.info import ModelInfo
from monster_hep.model.signature import DIRECTION, JOINT, VECTOR, Signature
from monster_hep.nn.base import LEADING, with_masses
from monster_hep.nn.coordinates import cartesian
from monster_hep.nn.density import Densities, Density
from monster_hep.nn.threads import torch_threads
from monster_hep.options import checked_call
from monster_hep.physics.kinematics import gev_per_unit

QUANTITIES = ("px", "py", "pz", "pt", "eta", "w_mass")
MAX_VALUES = 250_000_000
"""The most draws or grid points that one result may hold, over all its events."""
_DRAWS = 2048
_GRID_AT_ONCE = 64


def _assignment_rows(signature: Signature) -> list[str]:
    """The last of a network's posterior rows, if it chooses its roles together."""
    names = (*signature.named("jet"), JOINT) if JOINT in signature.outputs else ()
    return [name for name in names for _ in range(LEADING)]


def posterior_request(runtime: Runtime, signature: Signature) -> Request:
    """Asks the engine for the lepton's pt and direction, then the network's posterior rows."""

    def finish(values: Array, cleaned: Cleaned) -> Array:
        xp, batch = namespace(values), cleaned.batch
        rows: Array = xp.concat((xp.stack((batch.row("lepton_pt"), *batch.direction())), values))
        names = _assignment_rows(signature)
        cleaned.restore_indices(rows[len(rows) - len(names) :], names)
        return rows

    return Request("posterior", len(DIRECTION) + runtime.rows["posterior"], finish)


def _quantity(name: str, vector: Tensor, lepton: Tensor) -> Tensor:
    (pt, eta, phi, *_), (lepton_pt, lepton_eta, lepton_phi) = vector, lepton
    if name == "w_mass":
        return torch.sqrt(
            2 * lepton_pt * pt * ((eta - lepton_eta).cosh() - (phi - lepton_phi).cos())
        )
    if name == "rapidity":
        return torch.asinh(pt * eta.sinh() / pt.hypot(vector[3]))
    if name in VECTOR:
        return vector[VECTOR.index(name)]
    return cartesian(vector)[QUANTITIES.index(name)]


def _quantities(signature: Signature) -> dict[str, tuple[str, str]]:
    """What has a marginal, each with the prefix of its vector and its own name."""
    found = {name: ("", name) for name in signature.named("mass")}
    for vector, prefix in signature.vectors.items():
        is_massive = signature.outputs[vector] == "massive_vector"
        names = (*QUANTITIES[:-1], *("rapidity", "mass") * is_massive) if prefix else QUANTITIES
        found |= {prefix + name: (prefix, name) for name in names}
    return found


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

    Examples:
        >>> import monster_hep as mh
        >>> objects = mh.select_objects(mh.sample_events()[:3])
        >>> posterior = mh.NeutrinoReconstructor().posterior(**objects.arguments())
        >>> ak.num(posterior.sample(5)).tolist()
        [5, 5, 5]
        >>> mass = posterior.interval("w_mass", level=0.9)
        >>> ((mass.low < 80.4) & (80.4 < mass.high)).tolist()
        [True, True, True]
    """

    def __init__(
        self,
        info: ModelInfo,
        rows: Array,
        status: Array,
        source: EventSource,
        device: str,
        like: Any,
    ) -> None:
        self._signature, self._valid = info.signature, status == 0
        self._xp, self._scale = source.xp, gev_per_unit(source.units)
        self._record, self._behavior = vector_type(like)
        values = torch.as_tensor(rows[:, self._valid], device=device)
        self._lepton, values = values.tensor_split([len(DIRECTION)])
        _, eta, phi = self._lepton
        numbers = None if (given := source.numbers) is None else given[self._valid]
        self._densities = Densities(info, values, (eta, phi), numbers)

    def __len__(self) -> int:
        return len(self._valid)

    def take(self, events: Array) -> "Posterior":
        """The posterior of the events at some positions."""
        part = copy.copy(self)
        part._valid = self._valid[events]
        at = (self._valid.cumsum() - 1)[events][part._valid].tolist()
        part._lepton, part._densities = self._lepton[:, at], copy.copy(self._densities)
        part._densities.rows = self._densities.rows[:, at]
        part._densities.keys = self._densities.keys[at]
        return part

    def _rows(self, values: Tensor) -> Array:
        """Turn (..., valid events) into (all events, ...), where the inputs were."""
        values = values.movedim(-1, 0)
        moved = values.cpu().numpy() if self._xp is np else self._xp.from_dlpack(values)
        return spread(moved, self._valid)

    def _array(self, content: Layout) -> ak.Array:
        return ak.Array(optional(content, self._valid), behavior=self._behavior)

    def _vectors(self, rows: Tensor, *further: str) -> ak.Array:
        """Return lists of records from vector rows and ``further`` ones, (rows, size, events)."""
        signature = self._signature
        names = (*signature.vector_rows, *signature.named("mass"), *further)
        size = len(signature.vector_rows)
        if signature.named("mass"):
            with torch_threads(1):
                rows = torch.cat((with_masses(signature, rows[:size]), rows[size:]))
        columns = {k: self._rows(row.float()).ravel() for k, row in zip(names, rows, strict=True)}
        for name in columns.keys() & signature.momenta if self._scale != 1 else ():
            columns[name] /= self._scale
        for prefix in signature.vectors.values():
            columns.setdefault(f"{prefix}mass", np.zeros_like(columns[f"{prefix}pt"]))
        # Lists of variable length, since a lepton would not broadcast into fixed-size ones.
        offsets = self._xp.arange(len(self) + 1) * rows.shape[1]
        return self._array(lists(result_records(columns, signature, self._record), offsets))

    def _check_size(self, each: int, name: str) -> None:
        if each * len(self) > MAX_VALUES:
            raise InputError(
                f"{each:,} {name} for each of {len(self):,} events are more than the "
                f"{MAX_VALUES:,} that a result may hold: ask for fewer, or take the events in parts"
            )

    def _gev_per_unit(self, quantity: str) -> float:
        if quantity not in (known := _quantities(self._signature)):
            raise InputError(f"quantity must be one of {', '.join(known)}, not {quantity!r}")
        return 1.0 if quantity.endswith(("eta", "rapidity")) else self._scale

    def _drawn(self, quantity: str, density: Density, lepton: Tensor) -> Tensor:
        """Return draws of one quantity, (draws, N)."""
        signature, rows = self._signature, density.sample(_DRAWS, 0)
        if quantity in signature.outputs:
            return with_masses(signature, rows)[signature.answer_rows.index(quantity)]
        prefix, name = _quantities(signature)[quantity]
        return _quantity(name, rows[signature.answer_rows.index(f"{prefix}pt") :][:4], lepton)

    @property
    def assignments(self) -> ak.Array:
        """Of a ttbar model: up to five assignments, the likeliest first, each with its ``prob``.

        A role without a jet is None. All assignments, these and the rest, sum to one.
        """
        if not (names := _assignment_rows(self._signature)):
            raise InputError("only the models of the whole ttbar event have assignments")
        rows = self._rows(self._densities.rows[-len(names) :]).reshape(len(self), -1, LEADING)
        possible = rows[:, -1] > 0
        columns = {name: rows[:, i][possible] for i, name in enumerate(names[::LEADING])}
        fields: dict[str, Any] = {JOINT: columns.pop(JOINT)}
        fields = {name: indices(x.astype(np.int32)) for name, x in columns.items()} | fields
        return self._array(lists(records(fields), np.append(0, possible.sum(1).cumsum())))

    @property
    def components(self) -> ak.Array:
        """The K components of each event: four-vectors at their means, with a ``weight``."""

        def describe(density: Density) -> Tensor:
            means = density.coordinates.decode(density.mixture.mean)
            return torch.cat((means, density.mixture.log_weight.exp().unsqueeze(0)))

        return self._vectors(self._densities.map(describe, 4), "weight")

    @property
    def parameters(self) -> ak.Array:
        """Each component's ``weight``, ``mean`` and ``cholesky``, in the mixture's coordinates."""
        parts = {
            "weight": lambda density: density.mixture.log_weight.exp(),
            "mean": lambda density: density.mixture.mean.movedim(-2, 0),
            "cholesky": lambda density: density.mixture.cholesky().movedim(-2, 0),
        }
        fields = {name: self._rows(self._densities.map(part, 4)) for name, part in parts.items()}
        return self._array(ak.zip(fields, depth_limit=2).layout)

    def log_prob(self, neutrino: Any) -> ak.Array:
        """Return the log density at one neutrino per event, in (px, py, eta) and per GeV^2.

        A ttbar model takes records like its results. With the tops, the density is also in their
        (px, py, eta) and their mean mass. Without them, it is that of the neutrinos alone.
        """
        signature, vectors = self._signature, given_vectors(neutrino, self._signature, "neutrino")
        points = np.stack(
            [
                getattr(vectors[vector], part) * (self._scale if row in signature.momenta else 1)
                for row, (vector, part) in signature.vector_rows.items()
                if vector in vectors
            ]
        )
        if (count := points.shape[1]) != len(self):
            raise InputError(f"neutrino has {count} events but the posterior has {len(self)}")
        values = self._rows(self._densities.map(Density.log_prob, 1, points[:, self._valid]))
        return ak.Array(optional(ak.contents.NumpyArray(values), self._valid & ~np.isnan(values)))

    @checked_call
    def sample(
        self, n: Annotated[int, Field(ge=1, le=1_000_000)], seed: NonNegativeInt = 0
    ) -> ak.Array:
        """Return ``n`` draws of each event's vectors, which depend only on it and on ``seed``."""
        self._check_size(n, "draws")
        return self._vectors(self._densities.map(lambda each: each.sample(n, seed).float(), n))

    def marginal(self, quantity: str, values: Any) -> ak.Array:
        """Return each event's density of one quantity on a common grid of ``values``.

        The quantity is "px", "py", "pz", "pt", "eta" or "w_mass". The result is exact where it
        runs along one of the mixture's coordinates: px, py and eta for the paper's network, and
        the W mass for the default one. Otherwise it is a kernel estimate from 2,048 draws. A ttbar
        model has "m_tt", and for each vector names such as "neutrino_pz" and "top_rapidity".
        """
        scale, exact = self._gev_per_unit(quantity), quantity in self._densities.coordinates.AXES
        self._check_size(np.size(values), "values")
        grid = torch.tensor(np.asarray(values, np.float64).reshape(-1, 1) * scale)
        grid = grid.to(self._lepton.device)

        def on_grid(density: Density, lepton: Tensor) -> Tensor:
            if not exact:
                return _smoothed(self._drawn(quantity, density, lepton), grid) * scale
            axis = density.coordinates.axis(quantity)
            coordinate, slope = axis.to_coordinate(grid)
            return density.mixture.marginal(axis.number, coordinate) * slope * scale

        densities = self._densities.map(on_grid, len(grid) if exact else _DRAWS, self._lepton)
        return self._array(ak.contents.NumpyArray(self._rows(densities)).to_RegularArray())

    @checked_call
    def interval(
        self, quantity: str, level: Annotated[float, Field(gt=0, lt=1)] = 0.68
    ) -> ak.Array:
        """Return the ``low`` and ``high`` ends of a central interval; exact where marginals are."""
        scale, exact = self._gev_per_unit(quantity), quantity in self._densities.coordinates.AXES
        tails = self._lepton.new_tensor([(1 - level) / 2, (1 + level) / 2], dtype=torch.float64)

        def ends(density: Density, lepton: Tensor) -> Tensor:
            if not exact:
                draws = self._drawn(quantity, density, lepton)
                return draws.sort(0).values[(tails * _DRAWS).long()]
            axis = density.coordinates.axis(quantity)
            return axis.from_coordinate(density.mixture.quantile(axis.number, tails))

        low, high = self._densities.map(ends, 2 if exact else _DRAWS, self._lepton) / scale
        return self._array(ak.zip({"low": self._rows(low), "high": self._rows(high)}).layout)
