"""Cuts as data: one branch compared with one number. The text is parsed, never run."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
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
    r"(?: abs \s* \( \s* (?P<absolute>[\w./]+) \s* \) | (?P<plain>[\w./]+) )"
    r"(?: \s* (?P<comparison>[<>=!]=|[<>&:]) \s*"
    r"    (?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) )?",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Cut:
    """A comparison of a branch with a number or, with no comparison, a branch of 0 and 1."""

    branch: str
    comparison: str | None = None
    number: float = 0.0
    absolute: bool = False

    @classmethod
    def parse(cls, text: str) -> "Cut":
        """Read ``NAME``, ``NAME > 1``, ``abs(NAME) < 1``, ``NAME & 2`` or ``NAME:THRESHOLD``."""
        match = _CUT.fullmatch(text.strip())
        if match is None:
            raise InputError(
                f"cannot read the cut {text!r}: write BRANCH, BRANCH:NUMBER (above a threshold), "
                f"or BRANCH or abs(BRANCH), one of {' '.join(_COMPARISONS)} and a number"
            )
        return cls(
            branch=match["absolute"] or match["plain"],
            comparison=">" if match["comparison"] == ":" else match["comparison"],
            number=float(match["number"] or 0),
            absolute=match["absolute"] is not None,
        )

    def passes(self, values: Array) -> Mask:
        """Which of the branch's values pass."""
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
        return name if self.comparison is None else f"{name} {self.comparison} {self.number:g}"
