"""``mh.train``, whose options can be seen and checked without torch."""

import os
from typing import Any

from pydantic import PositiveInt, SkipValidation

from monster_hep.extras import require
from monster_hep.io.inputs import Inputs
from monster_hep.io.options import ReadOptions
from monster_hep.model.architectures import Architecture, DefaultArchitecture, PaperArchitecture
from monster_hep.model.info import Folds, JetCuts, ModelInfo
from monster_hep.model.recipe import Recipe
from monster_hep.options import accepts, checked_call


@accepts(Recipe, JetCuts, Architecture, PaperArchitecture, DefaultArchitecture)
@checked_call
def train(
    inputs: SkipValidation[Inputs],
    output: str | os.PathLike[str],
    *,
    read: ReadOptions | None = None,
    architecture: str | None = None,
    init: str | os.PathLike[str] | None = None,
    folds: Folds | None = None,
    device: str = "cpu",
    threads: PositiveInt = 1,
    progress: bool = False,
    options: dict[str, Any],
) -> ModelInfo:
    """Train a model on simulated events and write it to ``output``.

    A run that is killed resumes, when called again, from a checkpoint beside ``output``. It
    takes the fields of ``Recipe``, the jet cuts and the network's sizes as keywords; those left
    out are the architecture's own.

    Args:
        inputs: Files, globs or a coffea fileset.
        output: The model file to write.
        read: Which branches and events to use, with any weights and extra inputs.
        architecture: "default", "lepton_jets", "dilepton" or "paper".
        init: A model to fine-tune: a shipped one's name, or a path.
        folds: Train so many networks, each without a share of the events.
        device: "cpu", "cuda" or "cuda:N".
        threads: CPU threads. The same seed gives the same model for the same number.
        progress: Whether to show a progress bar.

    Returns:
        The model's settings, with its validation figures in ``provenance``.

    Examples:
        >>> import monster_hep as mh
        >>> info = train(mh.sample_path(), "mine.monster", init="default", epochs=1)
        >>> info.provenance["events"]
        2000
    """
    arguments = dict(locals())
    require("torch", "training", "torch", "onnxscript")
    from monster_hep.training.fitting import fit

    return fit(**arguments)
