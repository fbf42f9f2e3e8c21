"""Cuts as data: comparisons of a branch with a number. The text is parsed, never run."""

import operator
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from monster_hep.arrays import Array, Mask
from monster_hep.errors import InputError

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    "&": lambda values, bits: (values.astype(np.int64) & int(bits)) != 0,
}
_CUT = re.compile(
    r"(?: abs \s* \( \s* (?P<absolute>[\w./]+) \s* \) | (?P<plain>[\w./*]+) )"
    r"(?: \s* (?P<comparison>[<>=!]=|[<>&:]) \s*"
    r"    (?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) )?",
    re.VERBOSE | re.IGNORECASE,
)
_OR = re.compile(r"\s+or\s+|\|\|?", re.IGNORECASE)


@dataclass(frozen=True)
class Cut:
    """A comparison of a branch with a number or, with no comparison, a branch of 0 and 1.

    What fails it may still pass the cut ``otherwise``.
    """

    branch: str
    comparison: str | None = None
    number: float = 0.0
    absolute: bool = False
    otherwise: "Cut | None" = None

    @classmethod
    def parse(cls, text: str) -> "Cut":
        """Read ``NAME``, ``NAME > 1``, ``abs(NAME) < 1``, ``NAME & 2`` or ``NAME:THRESHOLD``.

        Several may be joined by ``or``.
        """
        first, *others = _OR.split(text.strip(), maxsplit=1)
        match = _CUT.fullmatch(first.strip())
        if match is None:
            raise InputError(
                f"cannot read the cut {text!r}: write BRANCH, BRANCH:NUMBER (above a threshold), "
                f"or BRANCH or abs(BRANCH), one of {' '.join(_COMPARISONS)} and a number; "
                "and 'or' between alternatives"
            )
        return cls(
            branch=match["absolute"] or match["plain"],
            comparison=">" if match["comparison"] == ":" else match["comparison"],
            number=float(match["number"] or 0),
            absolute=match["absolute"] is not None,
            otherwise=cls.parse(others[0]) if others else None,
        )

    @property
    def branches(self) -> list[str]:
        """All that it reads."""
        return [self.branch, *(self.otherwise.branches if self.otherwise else ())]

    def without(self, absent: Collection[str]) -> "Cut | None":
        """The alternatives that read none of some branches, if there are any."""
        rest = self.otherwise and self.otherwise.without(absent)
        return rest if self.branch in absent else replace(self, otherwise=rest)

    def passes(self, values_of: Callable[[str], Array]) -> Mask:
        """Which values pass, given those of each branch."""
        own = self._own(values_of(self.branch))
        return own | self.otherwise.passes(values_of) if self.otherwise else own

    def _own(self, values: Array) -> Mask:
        if self.absolute:
            values = np.abs(values)
        if self.comparison is not None:
            return np.asarray(_COMPARISONS[self.comparison](values, self.number))
        flags = values.astype(bool, copy=False)
        others = values[values != flags]
        if len(others):
            raise InputError(
                f"{self.branch} holds values other than 0 and 1, such as {others[0]:.3g}, so say "
                f"which of them pass: '{self.branch}:THRESHOLD' takes those above a threshold and "
                f"'{self.branch}&MASK' tests a bit"
            )
        return flags

    def __str__(self) -> str:
        name = f"abs({self.branch})" if self.absolute else self.branch
        own = name if self.comparison is None else f"{name} {self.comparison} {self.number:g}"
        return f"{own} or {self.otherwise}" if self.otherwise else own
