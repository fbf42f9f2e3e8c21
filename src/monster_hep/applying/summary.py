"""What a run of ``apply`` did."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_CAUSES = {"ok": "reconstructed", "no_lepton": "not selected"}


@dataclass
class Summary:
    """The outcome of ``mh.apply``; ``print`` it for a report.

    Attributes:
        fingerprint: The model and estimator, as stored in every output.
        outputs: Every output file.
        reused: Those of them that an earlier run had finished.
        counts: Events by outcome: ``ok``, ``no_lepton`` (not selected), ``bad_jet`` and so on.
        choices: The tagger, MET and jet requirements that were used.
    """

    fingerprint: str
    outputs: list[Path] = field(default_factory=list)
    reused: list[Path] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    choices: set[str] = field(default_factory=set)

    @property
    def entries(self) -> int:
        """The number of rows in the outputs."""
        return self.counts.total()

    def add(self, path: Path, metadata: Mapping[str, Any], *, reused: bool) -> None:
        """Take in a finished output, from the metadata stored in it."""
        self.outputs.append(path)
        self.counts.update(metadata["counts"])
        self.choices.update(metadata["choices"])
        if reused:
            self.reused.append(path)

    def __str__(self) -> str:
        where = self.outputs[0] if len(self.outputs) == 1 else f"{len(self.outputs)} files"
        kept = f" ({len(self.reused)} kept from an earlier run)" if self.reused else ""
        lines = [f"{self.entries:,} entries in {where}{kept}"]
        for cause, count in {"ok": 0, **dict(self.counts.most_common())}.items():
            lines.append(f"  {count:>11,}  {_CAUSES.get(cause, cause.replace('_', ' '))}")
        return "\n".join([*lines, *sorted(self.choices), f"fingerprint {self.fingerprint}"])
