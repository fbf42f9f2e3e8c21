"""What the networks of the whole ttbar event share: everything after the jets are assigned.

A vector is a sum of guides, such as the lepton, MET and the expected b jet, times coefficients
that the network chooses. So it scales with the event, and reaches several TeV.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple, cast

import torch
from torch import Tensor, nn

from monster_hep.density.coordinates import cartesian
from monster_hep.density.networks import LEADING
from monster_hep.density.top_pair import TopPair
from monster_hep.model.architectures import TopArchitecture
from monster_hep.model.signature import JOINT, Signature
from monster_hep.nn.assignments import Assignments
from monster_hep.nn.base import Examples, Network, Prediction
from monster_hep.nn.layers import Dense, Flattening, InputLayer, extra_layer
from monster_hep.nn.networks import top_losses as losses
from monster_hep.nn.networks.default import DefaultNetwork
from monster_hep.nn.networks.features import Told, each_jets
from monster_hep.nn.networks.sets import TYPICAL_P68, TYPICAL_P95
from monster_hep.nn.networks.top_losses import Tops
from monster_hep.physics.kinematics import TOP_MASS

CONDITION_RANGES = DefaultNetwork.SIGNATURE.conditions


class Summary(NamedTuple):
    """What the event's layers get, each with N events last.

    Attributes:
        features: Those that need standardising.
        pooled: Sums of the hidden values of jets.
        guides: Momenta in the frame of ``TopPair``, (guides, 3, N).
        spread: For each coordinate but the mass, how far apart its likely values lie, in GeV.
        shells: Each lepton's context of ``WideShell``.
        further: The scalar sum of pT, cosh of the frame's boost, and ``TopPair.swapped``.
    """

    features: Tensor
    pooled: Tensor
    guides: Tensor
    spread: Tensor
    shells: Tensor
    further: Tensor


class Heads(NamedTuple):
    """The event's last hidden values, and its points: the neutrinos, then the tops, (V, 3, N)."""

    summary: Summary
    hidden: Tensor
    points: Tensor
    tops: Tops
    log_width: Tensor


class TopNetwork(Network):
    """A subclass assigns the jets and sums them up; this turns that into tops and a posterior."""

    SHAPE = TopArchitecture
    RECIPE = replace(DefaultNetwork.RECIPE, batch_size=2048, learning_rate=0.02, weight_decay=0.002)
    ESTIMATORS = ("unconstrained", "on_shell", "unfolding", "component")
    SETTLING = 0.2
    COORDINATES: ClassVar[type[TopPair]]
    EVENT_FEATURES: ClassVar[int]
    FIRST_GUESS: ClassVar[tuple[tuple[float, ...], ...]]
    """For each point, the coefficient of each guide that training starts from."""
    TYPICAL_ERRORS: ClassVar[tuple[float, ...]]
    """The P68 of each point, in GeV."""
    TAIL: ClassVar[float] = TYPICAL_P95 / TYPICAL_P68
    """Their P95 over that."""
    WIDTHS: ClassVar[tuple[int, ...]]
    """On a CPU, a batch is trained in groups of at most so many jets."""

    first_guess: Tensor
    typical_errors: Tensor

    def __init__(
        self, shape: TopArchitecture, signature: Signature, jet_features: int, pooled: int
    ) -> None:
        super().__init__(shape, signature)
        jet_width, width, self.leptons = shape.jet_width, shape.width, signature.leptons
        self.jet_input = InputLayer(jet_features, jet_width)
        self.jet_extras = extra_layer(signature.jet_extras, jet_width)
        self.jet_context = nn.Linear(jet_width, jet_width, bias=False)
        self.jet_hidden = Dense(jet_width, jet_width)
        self.event_input = InputLayer(self.EVENT_FEATURES, width)
        self.event_extras = extra_layer(signature.event_extras, width)
        self.pooled_input = nn.Linear(pooled, width, bias=False)
        self.hidden = nn.ModuleList(Dense(width, width) for _ in range(shape.layers - 1))
        each = 2 * len(self.FIRST_GUESS[0]) + 3
        self.points = Dense(width, len(self.FIRST_GUESS) * each)
        self.shell_points = Dense(width, self.leptons * each)
        self.scalars = Dense(width, 3)
        self.stretch_hidden, self.stretch = Dense(width, 32), Dense(32, 5)
        self.flattening = nn.ModuleList(Flattening() for _ in range(3))
        self.mixture_hidden = Dense(width, width)
        guided = 2 * self.COORDINATES.DIMENSIONS * shape.components
        self.mixture = Dense(width, self.mixture_rows + guided)
        for name in ("first_guess", "typical_errors"):
            values = torch.tensor(getattr(self, name.upper())).unsqueeze(-1)
            self.register_buffer(name, values.float(), persistent=False)
        with torch.no_grad():
            for head in (self.points, self.shell_points, self.scalars, self.stretch, self.mixture):
                head.weight *= 0.1

    @abstractmethod
    def jet_features(self, event: Tensor, jets: Tensor) -> tuple[Tensor, Tensor]:
        """Return each jet's own inputs (features, J, N), and those that it shares (features, N)."""

    @abstractmethod
    def summarise(self, event: Tensor, jets: Tensor) -> tuple[Summary, Assignments]:
        """Assign the jets, and sum them with their probabilities."""

    def orthogonalised(self) -> list[Tensor]:
        layers = (self.jet_input, self.jet_context, self.jet_hidden, self.event_input)
        others = (self.pooled_input, *self.hidden, self.mixture_hidden, self.stretch_hidden)
        return [layer.weight for layer in (*layers, *others)]

    def told(self, event: Tensor) -> Told:
        """The conditions, or zeros for those that the model does not take."""
        return Told.of(event, self.signature, self.cuts.jet_min_pt)

    def standardise(self, examples: Examples) -> None:
        some = examples.take(slice(8192))
        self.jet_input.fit(
            each_jets(*self.jet_features(some.event, some.slots))[:, some.slots[0] > 0]
        )
        with torch.no_grad():
            self.event_input.fit(self.summarise(some.event, some.slots)[0].features)
        tops = [cartesian(top) for top in examples.truth[3 * self.leptons :].chunk(2)]
        spectra = losses.folded(Tops.true(examples, torch.stack(tops)).spectra())
        for flattening, values in zip(self.flattening, spectra, strict=True):
            assert isinstance(flattening, Flattening)
            flattening.fit(values)
        super().standardise(examples)

    def jet_layers(self, own: Tensor, shared: Tensor, jets: Tensor, real: Tensor) -> Tensor:
        """Return each jet's hidden values (width, J, N), which know of the other jets."""
        hidden = self.jet_input.on_jets(own, shared)
        if self.jet_extras is not None:
            hidden = hidden + self.jet_extras(self.extras("jet_extras", jets).flatten(1))
        hidden = hidden.relu()
        # Half of the sum is over the tagged jets, whose roles are the most bound up together.
        weights = torch.stack((0.25 * real, 0.5 * jets[4] * real)).unsqueeze(1)
        sums = (hidden.reshape(2, -1, *real.shape) * weights).sum(2).flatten(0, 1)
        context = (self.jet_context.weight @ sums).unsqueeze(1)
        return torch.relu(self.jet_hidden(hidden).reshape(-1, *real.shape) + context)

    def _combined(self, rows: Tensor, summary: Summary, count: int) -> Tensor:
        guides = summary.guides
        sizes = [len(guides), len(guides), 3]
        both, along, offset = rows.unflatten(0, (count, -1)).split(sizes, 1)
        both = 0.3 * both + self.first_guess[:count]
        sums = (torch.stack((both, both, both + 0.3 * along), 2) * guides).sum(1)
        activity, cosh, _ = summary.further.unbind()
        unit = 20 + 0.03 * activity
        return torch.add(sums, offset * torch.stack((unit, unit, 2 * unit * cosh)))

    def _predict(self, event: Tensor, summary: Summary) -> Prediction:
        hidden = self.event_input(summary.features)
        hidden = torch.addmm(hidden, self.pooled_input.weight, summary.pooled)
        if self.event_extras is not None:
            hidden = hidden + self.event_extras(self.extras("event_extras", event))
        hidden = nn.functional.silu(hidden)
        for layer in self.hidden:
            hidden = hidden + nn.functional.silu(layer(hidden))
        points = self._combined(self.points(hidden), summary, len(self.FIRST_GUESS))
        of_mass, of_m_tt, log_width = self.scalars(hidden).unbind()
        told = self.told(event).top_mass[0]
        untold = 1 - told.sign()
        mass = told + untold * TOP_MASS * (0.3 * of_mass).clamp(-1.0, 1.0).exp()
        tops = points[-2:].detach()
        energy = (tops.square().sum(1) + mass.detach().square()).sqrt().sum(0)
        summed = 0.5 * (energy * energy - tops.sum(0).square().sum(0)).clamp(min=1e4).log()
        log_m_tt = summed + 0.2 * of_m_tt.clamp(-8.0, 8.0)
        heads = Heads(
            summary, hidden, points, Tops(points[-2:], mass, log_m_tt), log_width.clamp(-4.0, 3.0)
        )

        activity, cosh, swapped = summary.further.unbind()
        across = 20 + 0.04 * activity
        further = (across, 1.5 * across * cosh, told + untold * TOP_MASS, 0.03 + 0.07 * untold)
        frame = self.COORDINATES(*summary.shells.unbind(), *further, swapped)
        error = (losses.TYPICAL_WIDTH * (log_m_tt + heads.log_width).exp()).unsqueeze(0)
        coordinates = frame.one_sided()
        raw = self._mixture(heads, coordinates)
        return Prediction(coordinates, raw, scalars={"m_tt_error": error}, state=(heads, frame))

    def _mixture(self, heads: Heads, coordinates: TopPair) -> Tensor:
        """Each mean is an offset, plus multiples of the point and of the spread."""
        size, rows = coordinates.DIMENSIONS, self._rows(heads.points, heads, coordinates).detach()
        point, _ = coordinates.encode(rows)
        units = [x for shell in coordinates.shells for x in (1, shell.py_unit, shell.pz_unit)]
        spread = zip(heads.summary.spread.detach(), (*units, *coordinates.units * 2), strict=True)
        guides = torch.stack(
            (point, torch.stack((*(x / unit for x, unit in spread), 0 * point[0])))
        )
        raw = self.mixture(nn.functional.silu(self.mixture_hidden(heads.hidden)))
        factors = size * (size + 1) // 2
        raw = raw.unflatten(0, (1 + 3 * size + factors, -1))
        logit, mean, factor, multiples = raw.split([1, size, factors, 2 * size])
        mean = mean + (multiples.unflatten(0, (2, size)) * guides.unsqueeze(2)).sum(0)
        tops = nn.functional.pad(point[3 * self.leptons :], (0, 0, 3 * self.leptons, 0))
        return torch.cat((logit, mean + tops.unsqueeze(1), factor)).flatten(0, 1)

    def predict(self, event: Tensor, jets: Tensor) -> Prediction:
        summary, assignments = self.summarise(event, jets)
        return self._predict(event, summary)._replace(assignments=assignments)

    def _rows(self, points: Tensor, heads: Heads, frame: TopPair) -> Tensor:
        polar = frame.from_frame(points.transpose(0, 1)).unbind(1)
        tops = [torch.cat((top, heads.tops.mass.unsqueeze(0))) for top in polar[-2:]]
        return cast(Tensor, frame.join(list(polar[:-2]), tops))

    def _on_shell(self, heads: Heads, frame: TopPair) -> Tensor:
        """The neutrinos that are trained to be best on the W mass shell, (leptons, 3, N)."""
        free = self._combined(self.shell_points(heads.hidden), heads.summary, self.leptons)
        return torch.stack([frame.on_shell(side, x) for side, x in enumerate(free)])

    def _stretched(self, heads: Heads) -> Tops:
        """The tops as they would be estimated if their spectra were flat."""
        rows = self.stretch(nn.functional.silu(self.stretch_hidden(heads.hidden.detach())))
        across, along, of_m_tt = rows.clamp(-8.0, 8.0).split([2, 2, 1])
        tops, mass, log_m_tt = (part.detach() for part in heads.tops)
        transverse = tops[:, :2] * (0.2 * across).exp().unsqueeze(1)
        rapidity = losses.rapidity(tops, mass) * (0.2 * along).exp()
        pz = (transverse.square().sum(1) + mass * mass).sqrt() * rapidity.clamp(-4.0, 4.0).sinh()
        above = losses.above_threshold(log_m_tt, mass) + 0.3 * of_m_tt[0]
        m_tt = mass * (2 + losses.THRESHOLD_WIDTH * above.clamp(-1.0, 7.0).sinh())
        return Tops(torch.cat((transverse, pz.unsqueeze(1)), 1), mass, m_tt.log())

    def estimate(self, estimator: str, prediction: Prediction) -> Tensor:
        if estimator == "component":
            return super().estimate(estimator, prediction)
        heads, frame = prediction.state
        neutrinos = self._on_shell(heads, frame) if estimator == "on_shell" else heads.points[:-2]
        tops = self._stretched(heads) if estimator == "unfolding" else heads.tops
        rows = self._rows(torch.cat((neutrinos, tops.momenta)), heads, frame)
        return torch.cat((rows, tops.log_m_tt.exp().unsqueeze(0)))

    def jet_outputs(self, prediction: Prediction) -> dict[str, Tensor]:
        if prediction.assignments is None or not self.signature.roles:
            return {}
        slots, chance = prediction.assignments.best()
        outputs = dict(
            zip(self.signature.named("jet"), slots.to(chance.dtype).split(1), strict=True)
        )
        return outputs | {JOINT: chance}

    def jet_posterior(self, prediction: Prediction) -> list[Tensor]:
        if prediction.assignments is None or not self.signature.roles:
            return []
        return [prediction.assignments.leading(LEADING).flatten(0, 1)]

    def drawn_labels(self, event: Tensor, jets: Tensor, label: Tensor, uniform: Tensor) -> Tensor:
        return self.summarise(event, jets)[1].draw(label, uniform[0])

    def loss(self, examples: Examples) -> Tensor:
        examples, order, groups = losses.grouped(examples, self.WIDTHS)
        summaries, assigned = [], []
        for rows, width in groups:
            some = examples.take(rows)
            summary, assignments = self.summarise(some.event, some.slots[:, :width])
            summaries.append(summary)
            assigned.append(assignments.loss(some.label))
        summary = Summary(*(torch.cat(parts, -1) for parts in zip(*summaries, strict=True)))
        prediction = self._predict(examples.event, summary)
        y, _ = prediction.coordinates.encode(examples.truth)
        own, whole = prediction.mixture.log_probs(y, (3 * self.leptons, len(y)))
        total = self._point_loss(prediction, examples) - 0.35 * own - 0.15 * whole
        return cast(Tensor, total + 2.5 * torch.cat(assigned))[order.argsort()]

    def _point_loss(self, prediction: Prediction, examples: Examples) -> Tensor:
        (heads, _), frame = prediction.state, prediction.coordinates
        assert isinstance(frame, TopPair)
        neutrinos, tops = frame.split(examples.truth)
        truth = frame.to_frame(torch.stack([x[:3] for x in (*neutrinos, *tops)], 1)).transpose(0, 1)
        # Events whose errors are far larger than ttbar's are judged on their own scale.
        typical = self.typical_errors * (heads.summary.further[0] / 800).clamp(min=1)
        true = Tops.true(examples, truth[-2:])
        return (
            0.4 * losses.momentum_loss(heads.points, truth, typical, self.TAIL)
            + 0.3 * losses.momentum_loss(self._on_shell(heads, frame), truth, typical, self.TAIL)
            + losses.mass_loss(heads.tops, heads.log_width, true)
            + 0.1 * losses.unfolding_loss(self._stretched(heads), true, self.flattening)
        )
