"""The selected events of files, a chunk at a time, for training and evaluation."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from monster_hep.analysis.audit import audit, choices_in, judge
from monster_hep.analysis.selection import select
from monster_hep.events.flat import Events
from monster_hep.events.plausibility import Evidence
from monster_hep.io.identity import distinct, refuse_replaced
from monster_hep.io.inputs import Inputs, resolve_inputs
from monster_hep.io.options import ReadOptions
from monster_hep.io.reader import CHUNK_SIZE, open_planned, read_columns
from monster_hep.model.signature import Signature


def iterate_events(
    inputs: Inputs,
    options: ReadOptions,
    signature: Signature | None = None,
    chunk_size: int = CHUNK_SIZE,
) -> Iterator[Events]:
    """Yield every entry of every file once, in order. A file without any gives an empty chunk."""
    agreed: dict[str | None, Evidence] = defaultdict(Evidence)
    for file, identity in distinct(resolve_inputs(inputs), options, per_dataset=False).items():
        factors = [file.metadata[name] for name in options.weight if name in file.metadata]
        own = replace(options, weight=tuple(k for k in options.weight if k not in file.metadata))
        evidence = agreed[file.dataset].copy()
        with open_planned(file, own, signature) as (source, plan):
            for span in file.spans():
                if plan is None:
                    break
                entries = range(source.entries)[span]
                for columns in read_columns(file, source, plan.branches, entries, chunk_size):
                    judge(evidence := evidence + audit(plan, columns, str(file)))
                    events = select(plan, columns)
                    if factors:
                        weight = np.ones(len(events)) if events.weight is None else events.weight
                        events = replace(events, weight=weight * math.prod(factors))
                    yield events
        refuse_replaced(file, identity)
        agreed[file.dataset] = choices_in(evidence)
