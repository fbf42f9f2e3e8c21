"""Each event's full distribution of the momenta that a model reconstructs."""

import copy
from functools import partial
from typing import Annotated, Any

import awkward as ak
import numpy as np
from pydantic import Field, NonNegativeInt

from monster_hep.arrays import Array, Numbers, namespace, spread
from monster_hep.density.densities import Densities, Density
from monster_hep.density.networks import LEADING
from monster_hep.density.quantities import Quantity, quantities
from monster_hep.errors import InputError
from monster_hep.events.buffers import Layout
from monster_hep.events.cleaning import Cleaned
from monster_hep.events.flat import EventSource, with_masses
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
from monster_hep.model.signature import DIRECTION, JOINT, Signature
from monster_hep.options import checked_call
from monster_hep.physics.kinematics import gev_per_unit

MAX_VALUES = 250_000_000
"""The most draws or grid points that one result may hold, over all its events."""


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
        self._device = device
        values = self._moved(rows if self._valid.all() else rows[:, self._valid])
        self._lepton, values = values[: len(DIRECTION)], values[len(DIRECTION) :]
        numbers = None if (given := source.numbers) is None else self._moved(given[self._valid])
        self._densities = Densities(info, values, self._lepton[1:], numbers)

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

    def _moved(self, values: Array) -> Numbers:
        """Put an array where the mixtures are: on a GPU, as a tensor."""
        if self._device == "cpu":
            return values
        import torch

        return torch.as_tensor(values, device=self._device)

    def _rows(self, values: Numbers) -> Array:
        """Turn (..., valid events) into (all events, ...), where the inputs were."""
        values = namespace(values).moveaxis(values, -1, 0)
        if self._device != "cpu":
            values = values.cpu().numpy() if self._xp is np else self._xp.from_dlpack(values)
        return spread(values, self._valid)

    def _array(self, content: Layout) -> ak.Array:
        return ak.Array(optional(content, self._valid), behavior=self._behavior)

    def _vectors(self, rows: Numbers, *further: str) -> ak.Array:
        """Return lists of records from vector rows and ``further`` ones, (rows, size, events)."""
        signature = self._signature
        names = (*signature.vector_rows, *signature.named("mass"), *further)
        size = len(signature.vector_rows)
        if signature.named("mass"):
            rows = namespace(rows).concat((with_masses(signature, rows[:size]), rows[size:]))
        columns = {k: self._rows(row).ravel() for k, row in zip(names, rows, strict=True)}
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

    def _quantity(self, name: str) -> tuple[Quantity, float]:
        """A quantity, and the size of the call's unit of it."""
        known = quantities(self._signature, self._densities.coordinates)
        if name not in known:
            raise InputError(f"quantity must be one of {', '.join(known)}, not {name!r}")
        return known[name], 1.0 if name.endswith(("eta", "rapidity")) else self._scale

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

        def describe(density: Density) -> Numbers:
            means = density.coordinates.decode(density.mixture.mean)
            return density.mixture.xp.concat((means, density.mixture.weight[None]))

        return self._vectors(self._densities.map(describe, 4), "weight")

    @property
    def parameters(self) -> ak.Array:
        """Each component's ``weight``, ``mean`` and ``cholesky``, in the mixture's coordinates."""
        xp = self._densities.xp
        parts = {
            "weight": lambda density: density.mixture.weight,
            "mean": lambda density: xp.moveaxis(density.mixture.mean, -2, 0),
            "cholesky": lambda density: xp.moveaxis(density.mixture.cholesky(), -2, 0),
        }
        fields = {k: self._rows(self._densities.map(x, 4, double=True)) for k, x in parts.items()}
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
        points = self._moved(points[:, self._valid])
        values = self._rows(self._densities.map(Density.log_prob, 8, points, double=True))
        return ak.Array(optional(ak.contents.NumpyArray(values), self._valid & ~np.isnan(values)))

    @checked_call
    def sample(
        self, n: Annotated[int, Field(ge=1, le=1_000_000)], seed: NonNegativeInt = 0
    ) -> ak.Array:
        """Return ``n`` draws of each event's vectors, which depend only on it and on ``seed``."""
        self._check_size(n, "draws")
        return self._vectors(self._densities.map(lambda each: each.sample(n, seed), max(n, 8)))

    def marginal(self, quantity: str, values: Any) -> ak.Array:
        """Return each event's density of one quantity on a common grid of ``values``.

        The quantity is "px", "py", "pz", "pt", "eta" or "w_mass". The result is exact where it
        runs along one of the mixture's coordinates: px, py and eta for the paper's network, and
        the W mass for the default one. Otherwise it is a kernel estimate from even draws. A ttbar
        model has "m_tt", and for each vector names such as "neutrino_pz" and "top_rapidity".
        """
        of, scale = self._quantity(quantity)
        self._check_size(np.size(values), "values")
        grid = self._moved(np.asarray(values, np.float64).reshape(-1, 1) * scale)
        work, points = partial(of.marginal, grid), max(len(grid), of.points())
        found = self._densities.map(work, points, self._lepton, double=of.is_exact) * scale
        return self._array(ak.contents.NumpyArray(self._rows(found)).to_RegularArray())

    @checked_call
    def interval(
        self, quantity: str, level: Annotated[float, Field(gt=0, lt=1)] = 0.68
    ) -> ak.Array:
        """Return the ``low`` and ``high`` ends of a central interval; exact where marginals are."""
        of, scale = self._quantity(quantity)
        work, points = partial(of.ends, tail := (1 - level) / 2), of.points(tail)
        low, high = self._densities.map(work, points, self._lepton, double=of.is_exact) / scale
        return self._array(ak.zip({"low": self._rows(low), "high": self._rows(high)}).layout)
