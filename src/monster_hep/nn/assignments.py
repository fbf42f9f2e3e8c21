"""A joint distribution over the jets that fill an event's roles."""

import torch
from torch import Tensor

from monster_hep.events.padding import NO_JET, UNLABELLED

_COMPLETE_FIRST = 100.0
"""An assignment that leaves a role empty is chosen only if it is this many times as likely."""


class Assignments:
    """Every choice for the first role, "none" and then each slot, with each of T for the others.

    Attributes:
        probability: (1 + J, T, N); zero where a jet would be used twice.
        others: The slots of the other roles, or ``NO_JET``, (roles - 1, T).
    """

    def __init__(self, probability: Tensor, others: Tensor) -> None:
        self.probability, self.others = probability, others

    def _ends(self) -> tuple[Tensor, Tensor]:
        """For each of the T, the probability with no first jet, and with the likeliest."""
        return self.probability[0], self.probability[1:].amax(0)

    def _column(self, rest: Tensor) -> Tensor:
        """The probability with each first jet, (J, N), of one of the T for each event."""
        filled = self.probability[1:]
        return filled.gather(1, rest.expand(filled.shape[0], 1, -1))[:, 0]

    def _slots(self, first: Tensor, rest: Tensor) -> Tensor:
        return torch.cat((first[None] - 1, self.others[:, rest]))

    def _slots_at(self, place: Tensor) -> Tensor:
        first = place // self.others.shape[1]
        return self._slots(first, place - first * self.others.shape[1])

    def best(self) -> tuple[Tensor, Tensor]:
        """Return each role's slot, and the probability that all are filled and right, (1, N)."""
        without, likeliest = self._ends()
        complete = (self.others.amin(0) > NO_JET).to(likeliest.dtype)
        preferred = likeliest * (1 + (_COMPLETE_FIRST - 1) * complete).unsqueeze(1)
        rest = torch.maximum(preferred, without).argmax(0, keepdim=True)
        is_filled = (preferred.gather(0, rest) > without.gather(0, rest))[0]
        chance, first = self._column(rest).max(0)
        chance = chance * complete[rest[0]] * is_filled
        return self._slots((first + 1) * is_filled, rest[0]), chance.unsqueeze(0)

    def leading(self, count: int) -> Tensor:
        """Return the likeliest: each role's slot, then the probability, (roles + 1, count, N)."""
        flat = self.probability.flatten(0, 1)
        chance, place = torch.nn.functional.pad(flat, (0, 0, 0, count)).topk(count, 0)
        slots = self._slots_at(place * (chance > 0))
        return torch.cat((slots.to(chance.dtype), chance[None]))

    def agreeing(self, label: Tensor) -> Tensor:
        """Return the probabilities of those that fit each role's label, where it has one."""
        slots = torch.arange(len(self.probability), device=label.device).unsqueeze(1) - 1
        first = (slots == label[0]) | (label[0] == UNLABELLED)
        others = label[1 : len(self.others) + 1].unsqueeze(1)
        rest = ((self.others.unsqueeze(2) == others) | (others == UNLABELLED)).all(0)
        return self.probability * (first.unsqueeze(1) & rest)

    def loss(self, label: Tensor) -> Tensor:
        """The cross entropy; that among the complete ones, if the truth is; and that of ``best``.

        The last is what users cut on, and the first alone would leave it too modest.
        """
        label = label[: len(self.others) + 1]
        complete = self.probability[1:].sum(0) * (self.others.amin(0) > NO_JET).unsqueeze(1)
        right, among = (
            (x + 1e-12).log() for x in (self.agreeing(label).sum((0, 1)), complete.sum(0))
        )
        slots, (chance,) = self.best()
        verdict = torch.where((slots == label).all(0) & (chance > 0), chance, 1 - chance)
        of_best = (verdict.relu() + 1e-4).log() * (label > UNLABELLED).all(0)
        return -right - 1.5 * (right - among) * (label > NO_JET).all(0) - 4 * of_best

    def draw(self, label: Tensor, uniform: Tensor) -> Tensor:
        """Return each role's slot in a draw among those that fit the labels."""
        summed = self.agreeing(label).flatten(0, 1).cumsum(0)
        return self._slots_at((summed < uniform * summed[-1]).sum(0))


class ProductAssignments(Assignments):
    """Those whose probability is a product, so that the best is found without forming them all.

    Args:
        first: The odds of the first role, (1 + J, N).
        rest: The normalised odds of the others, (T, N).
        free: 1 where the two share no jet, (1 + J, T).
        others: As for any.
    """

    def __init__(self, first: Tensor, rest: Tensor, free: Tensor, others: Tensor) -> None:
        super().__init__(first.unsqueeze(1) * rest * free.unsqueeze(2), others)
        self._first, self._rest, self._free = first, rest, free

    def _ends(self) -> tuple[Tensor, Tensor]:
        # A mean whose weights fall steeply with the rank is the largest, and is a matrix product.
        odds, free = self._first[1:], self._free[1:].T
        rank = (odds.unsqueeze(1) < odds).to(odds.dtype).sum(1)
        weight = (rank.clamp(max=4.0) * -12).exp()
        largest = (free @ (weight * odds)) / (free @ weight).clamp(min=1e-30)
        return self._first[:1] * self._rest, largest * self._rest

    def _column(self, rest: Tensor) -> Tensor:
        return self._first[1:] * self._free[1:, rest[0]] * self._rest.gather(0, rest)
