"""One range of one file, from branches to output columns: the unit of work of ``apply``."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from monster_hep.columnar.columns import Array
from monster_hep.io.inputs import InputFile
from monster_hep.io.plan import Plan
from monster_hep.io.reader import open_file, read_chunks
from monster_hep.io.writer import output_columns
from monster_hep.reconstructor import NeutrinoReconstructor
from monster_hep.wmass import solve_w_mass_flat


@dataclass(frozen=True)
class Rows:
    """The output of one chunk, and its events counted by what became of them."""

    columns: dict[str, Array]
    counts: dict[str, int]


@dataclass(frozen=True)
class Task:
    """All that a worker needs, the model included."""

    file: InputFile
    plan: Plan
    entries: range
    chunk_size: int
    reco: NeutrinoReconstructor

    def stream(self) -> Iterator[Rows]:
        """Reconstruct the entries a chunk at a time."""
        with open_file(self.file, self.file.tree) as source:
            for chunk in read_chunks(source, self.plan, self.entries, self.chunk_size):
                objects = chunk.objects
                neutrino = self.reco.flat(**objects.arguments())
                baseline = solve_w_mass_flat(objects.lepton, objects.met)
                ids = {"event": np.arange(len(objects.lepton)) + chunk.start, **chunk.ids}
                if "lumi" in ids:
                    ids["luminosityBlock"] = ids.pop("lumi")
                yield Rows(output_columns(ids, neutrino, baseline), neutrino.counts())

    def run(self) -> list[Rows]:
        """Reconstruct all the entries, to be sent back from a worker."""
        return list(self.stream())
