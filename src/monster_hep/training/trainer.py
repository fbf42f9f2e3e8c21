"""The optimisation loop, the same for every network and device."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor

from monster_hep.errors import InputError
from monster_hep.model.info import JetCuts
from monster_hep.model.recipe import Recipe
from monster_hep.nn.base import Examples, Trainable
from monster_hep.nn.devices import checked_device, record
from monster_hep.physics.kinematics import Momentum, momentum_error
from monster_hep.physics.statistics import weighted_quantile
from monster_hep.training.augment import Augmenter
from monster_hep.training.data import select
from monster_hep.training.optimisers import optimisers

_BLOCK_EVENTS = {"cpu": 2**14, "cuda": 2**18}
_VALIDATION_BATCH = {"cpu": 1024, "cuda": 2**15}
_SCALE_SAMPLE = 50_000


class Trainer:
    """Fits one network, an epoch at a time, and keeps its best weights.

    Events are shuffled and varied a block at a time, and each step takes the block's next batch
    by a counter that lives on the device. On a GPU the step is therefore one CUDA graph and never
    waits for the host. Small networks leave a GPU mostly idle, so several trainers can share one:
    make them all first, since recording a graph needs a quiet device, then ``fit`` each in a
    thread of its own.

    Attributes:
        history: The validation figures, "p68", "p95" and "loss", after each epoch.
    """

    def __init__(
        self,
        network: Trainable,
        training: Examples,
        validation: Examples,
        recipe: Recipe,
        *,
        device: str = "cpu",
        cuts: JetCuts | None = None,
    ) -> None:
        self.device, self.recipe = checked_device(device), recipe
        self.network = network.to(self.device).train().requires_grad_()
        self.training, self.validation = (
            side.map(lambda x: x.to(self.device)) for side in (training, validation)
        )
        self.history: list[dict[str, float]] = []
        events = len(training.weight)
        self._batch_size = min(recipe.batch_size, events)
        self._steps = events // self._batch_size
        self._generator = torch.Generator(self.device).manual_seed(recipe.seed)
        self._augment = Augmenter(self.training, recipe, cuts or JetCuts(), self._generator)
        self.validation = self._augment.as_told(self.validation)
        order = torch.randperm(events, generator=self._generator, device=self.device)
        network.standardise(self._varied(order[:_SCALE_SAMPLE]))
        self._best = {name: value.clone() for name, value in network.state_dict().items()}

        block_steps = min(self._steps, max(1, _BLOCK_EVENTS[self.device.type] // self._batch_size))
        self._block = self._varied(order[: block_steps * self._batch_size])
        self._rates = torch.zeros(block_steps, device=self.device)
        self._cursor = torch.zeros(1, dtype=torch.long, device=self.device)
        self._rate = torch.zeros((), device=self.device)
        self._optimisers = optimisers(network, recipe, self._rate)
        self._stream = None
        self._advance = self._step
        if self.device.type == "cuda":
            self._stream = torch.cuda.Stream(self.device)
            self._advance = record(self._step, self.device).replay
        else:
            with torch.random.fork_rng(devices=[]):
                self._step()
        # Those steps, at a rate of zero, made the optimiser's state; now it starts afresh.
        for value in self._optimiser_state().values():
            value.zero_()
        if self._stream is not None:
            torch.cuda.synchronize(self.device)

    def _varied(self, events: Tensor) -> Examples:
        early = len(self.history) < (1 - self.network.SETTLING) * self.recipe.epochs - 1e-9
        return self._augment(select(self.training, events), jets=early)

    def _summed_loss(self, examples: Examples) -> Tensor:
        loss, negative = self.network.loss(examples), examples.weight < 0
        # An event of negative weight could otherwise lower the sum without bound.
        ceiling = torch.where(negative, 0, loss.detach()).max()
        return (torch.where(negative, loss.clamp(max=ceiling), loss) * examples.weight).sum()

    def _step(self) -> None:
        cursor = self._cursor % len(self._rates)
        events = cursor * self._batch_size + torch.arange(self._batch_size, device=self.device)
        self._rate.copy_(self._rates.index_select(0, cursor)[0])
        self.network.zero_grad()
        with torch.enable_grad():
            (self._summed_loss(select(self._block, events)) / self._batch_size).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.clip, foreach=True)
        for optimiser in self._optimisers:
            optimiser.step()
        self._cursor += 1

    @contextmanager
    def _seeded(self, epoch: int) -> Iterator[None]:
        """Make an epoch depend on its number alone, so that a resumed run repeats it exactly."""
        seed, gpus = (self.recipe.seed << 20) + epoch, [self.device.index] * bool(self._stream)
        self._generator.manual_seed(2 * seed)
        dropout = torch.cuda.default_generators[gpus[0]] if gpus else torch.default_generator
        stream = torch.cuda.stream(self._stream) if gpus else nullcontext()
        with stream, torch.random.fork_rng(devices=gpus):
            dropout.manual_seed(2 * seed + 1)
            yield

    def train_epoch(self) -> None:
        """Take one epoch's steps, without validation."""
        epoch, total = len(self.history), self._steps * self.recipe.epochs
        with self._seeded(epoch):
            count = len(self.training.weight)
            order = torch.randperm(count, generator=self._generator, device=self.device)
            done = epoch * self._steps
            for events in order[: self._steps * self._batch_size].split(len(self._block.weight)):
                for buffer, values in zip(
                    self._block.arrays, self._varied(events).arrays, strict=True
                ):
                    buffer[..., : len(events)] = values
                steps = range(done, done + len(events) // self._batch_size)
                rates = [self.recipe.learning_rate_at((step + 0.5) / total) for step in steps]
                self._rates[: len(steps)] = torch.tensor(rates)
                self._cursor.zero_()
                for _ in steps:
                    self._advance()
                done = steps.stop

    def validate(self) -> dict[str, float]:
        """Return the network's figures on the validation events, as they were simulated."""
        self.network.eval()
        losses, points = [], []
        size = _VALIDATION_BATCH[self.device.type]
        with self._seeded(self.recipe.epochs), torch.no_grad():
            for start in range(0, len(self.validation.weight), size):
                examples = self.validation.take(slice(start, start + size))
                losses.append(self._summed_loss(examples))
                points.append(self.network.point(examples.event, examples.slots))
            loss = float(torch.stack(losses).sum() / self.validation.weight.sum())
            point, truth, weight = (
                x.cpu().double().numpy()
                for x in (torch.cat(points, 1), self.validation.truth, self.validation.weight)
            )
        self.network.train()
        signature = self.validation.signature
        sides = [dict(zip(signature.vector_rows, x, strict=True)) for x in (point, truth)]
        prefixes = signature.vectors.values()
        error = [momentum_error(*(Momentum.of(side, p) for side in sides)) for p in prefixes]
        weight = np.tile(weight, len(error))
        p68, p95 = (weighted_quantile(np.concatenate(error), q, weight) for q in (0.68, 0.95))
        return {"p68": p68, "p95": p95, "loss": loss}

    def epochs(self) -> Iterator[dict[str, float]]:
        """Run the remaining epochs, yielding each one's figures, and end on the best weights."""
        while len(self.history) < self.recipe.epochs:
            self.train_epoch()
            figures = self.validate()
            if not torch.tensor(figures["loss"]).isfinite():
                raise InputError("training diverged: lower learning_rate, or check the weights")
            self.history.append(figures)
            if self.best is figures:
                with self._seeded(0):
                    for name, value in self.network.state_dict().items():
                        self._best[name].copy_(value)
                if self._stream is not None:
                    self._stream.synchronize()
            yield figures
        self.network.load_state_dict(self._best)
        self.network.eval()

    def fit(self) -> dict[str, float]:
        """Run all the epochs, and return the figures of the one that is kept."""
        for _ in self.epochs():
            pass
        return self.best

    @property
    def best(self) -> dict[str, float]:
        """The figures of the best epoch so far."""
        return min(self.history, key=lambda figures: figures[self.recipe.keep_best])

    def _optimiser_state(self) -> dict[str, Tensor]:
        return {
            f"optimiser/{name}/{moment}": value
            for name, parameter in self.network.named_parameters()
            for optimiser in self._optimisers
            for moment, value in optimiser.state.get(parameter, {}).items()
        }

    def state(self) -> dict[str, Tensor]:
        """The tensors that, with ``history``, make a checkpoint. Copy into them to resume."""
        current = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        best = {f"best/{name}": value for name, value in self._best.items()}
        return current | best | self._optimiser_state()
