"""From files to a model file."""

import os
from dataclasses import asdict, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import Tensor
from tqdm import tqdm

from monster_hep import engine, modelfile
from monster_hep.architectures import ARCHITECTURES
from monster_hep.atomic import remove_partials
from monster_hep.errors import InputError
from monster_hep.io.options import ReadOptions
from monster_hep.io.reader import iterate_objects, resolve_inputs
from monster_hep.modelfile import Model, ModelInfo
from monster_hep.nn.base import Examples, Network
from monster_hep.nn.build import as_state, build_model, new_network
from monster_hep.nn.devices import checked_device
from monster_hep.nn.threads import torch_threads
from monster_hep.training import data, recipe
from monster_hep.training.augment import met_resolution
from monster_hep.training.checkpoint import Checkpoint
from monster_hep.training.recipe import Recipe
from monster_hep.training.trainer import Trainer

_LIBRARIES = ("monster-hep", "torch", "onnx", "awkward", "uproot", "numpy")


def _plan(
    architecture: str | None, start: Model | None, settings: dict[str, Any]
) -> tuple[ModelInfo, Recipe]:
    """Share the settings out among the model, its network and the recipe."""
    architecture = architecture or (start.info.architecture if start else "default")
    if architecture not in ARCHITECTURES:
        raise InputError(f"architecture must be 'default' or 'paper', not {architecture!r}")
    groups = (
        [field.name for field in fields(ARCHITECTURES[architecture])],
        [field.name for field in fields(Recipe)],
        ["folds", "jet_min_pt", "jet_max_eta"],
    )
    known = [name for group in groups for name in group]
    if unknown := sorted(settings.keys() - set(known)):
        raise InputError(
            f"the {architecture} network has no setting {unknown[0]}; it has {', '.join(known)}"
        )
    of_shape, of_recipe, of_model = (
        {name: settings[name] for name in group if settings.get(name) is not None}
        for group in groups
    )
    base = recipe.PAPER if architecture == "paper" else recipe.DEFAULT
    if start is None:
        shape = ARCHITECTURES[architecture](**of_shape)
        return ModelInfo(shape, **of_model), replace(base, **of_recipe)
    info = start.info
    if architecture != info.architecture or replace(info.shape, **of_shape) != info.shape:
        raise InputError(f"init fixes the network, as {info.shape}: leave its settings out")
    if info.folds > 1 and of_model.get("folds", info.folds) != info.folds:
        raise InputError(f"init has {info.folds} folds, and so must the new model")
    return replace(info, **of_model), replace(base, **(recipe.FINE_TUNING | of_recipe))


def _first_network(info: ModelInfo, start: Model | None, fold: int, seed: int) -> Network:
    network = new_network(info, seed)
    if start is not None:
        for kind in ("jet_extras", "event_extras"):
            if (had := getattr(start.info, kind)) and had != getattr(info, kind):
                raise InputError(f"init takes the extra inputs {', '.join(had)}: name the same")
        # Layers for new extra inputs are missing from the start, and begin at zero.
        network.load_state_dict(as_state(start.weights(fold % start.info.folds)), strict=False)
    return network


def _outside_fold(examples: Examples, numbers: Tensor | None, fold: int, folds: int) -> Examples:
    if folds == 1:
        return examples
    if numbers is None:
        raise InputError("folds go by event number, and the input has none: leave folds out")
    return examples.select((numbers % folds != fold).nonzero()[:, 0])


def _layout_name(read: ReadOptions) -> str | None:
    """Name the layout without its folder: a model is passed on, and paths are private."""
    layout = read.layout
    if layout is None:
        return None
    return Path(layout if isinstance(layout, str | os.PathLike) else layout.name).name


def _fit(trainer: Trainer, checkpoint: Checkpoint, label: str, progress: bool) -> dict[str, Any]:
    checkpoint.resume()
    done, total = len(trainer.history), trainer.recipe.epochs
    with tqdm(total=total, initial=done, desc=label, unit="epoch", disable=not progress) as bar:
        for figures in trainer.epochs():
            checkpoint.save()
            bar.set_postfix_str(f"validation P68 {figures['p68']:.1f} GeV", refresh=False)
            bar.update()
    return {
        "training_events": len(trainer.training.weight),
        "validation_events": len(trainer.validation.weight),
        "epoch": trainer.history.index(trainer.best) + 1,
        **trainer.best,
    }


def train(
    inputs: Any,
    output: str | os.PathLike[str],
    *,
    read: ReadOptions | None = None,
    architecture: str | None = None,
    init: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    threads: int = 1,
    progress: bool = False,
    **settings: Any,
) -> ModelInfo:
    """Train a model on simulated events and write it to ``output``.

    A run that is killed resumes, when called again, from a checkpoint beside ``output``.

    Args:
        inputs: Files, globs or a coffea fileset.
        output: The model file to write.
        read: Which branches and events to use, with any weights and extra inputs.
        architecture: "default" or "paper".
        init: A model to fine-tune: "default", "paper" or a path.
        device: "cpu", "cuda" or "cuda:N".
        threads: CPU threads. The same seed gives the same model for the same number.
        progress: Whether to show a progress bar.
        **settings: ``folds``, ``jet_min_pt``, ``jet_max_eta``, and any field of ``Recipe`` or of
            the architecture, such as ``epochs`` or ``components``.

    Returns:
        The model's settings, with its validation figures in ``provenance``.
    """
    start = None if init is None else modelfile.load(init)
    info, steps = _plan(architecture, start, settings)
    checked_device(device)
    output, files, read = Path(output), resolve_inputs(inputs), read or ReadOptions()
    if output.is_dir() or output.resolve() in {Path(file.path).resolve() for file in files}:
        raise InputError(f"the output {output} is a directory or an input: name a new file")
    is_default = info.architecture == "default"
    takes_resolution = is_default and (steps.vary_met or steps.harden)
    resolution = read.met_resolution if steps.vary_met or steps.harden else None
    read = replace(read, truth=read.truth or "auto", met_resolution=resolution)

    with torch_threads(threads):
        examples, numbers, needs = data.collect(iterate_objects(files, read), engine.cuts_of(info))
        info = replace(
            info,
            jet_extras=needs.jet_extras,
            event_extras=needs.event_extras,
            finds_b_jet=is_default and bool((examples.label >= 0).any()),
            takes_resolution=takes_resolution,
        )
        networks, results, checkpoints = [], [], []
        for fold in range(info.folds):
            network = _first_network(info, start, fold, steps.seed)
            seen = _outside_fold(examples, numbers, fold, info.folds)
            halves = data.split(seen, steps.validation_fraction)
            trainer = Trainer(network, *halves, steps, device=device, cuts=engine.cuts_of(info))
            checkpoint = Checkpoint(trainer, output, f"{steps} {info.shape} {fold}")
            label = f"fold {fold}" if info.folds > 1 else "training"
            results.append(_fit(trainer, checkpoint, label, progress))
            networks.append(network)
            checkpoints.append(checkpoint.path)
        provenance = {
            "files": [Path(str(file)).name for file in files],
            "events": len(examples.weight),
            "met_resolution": met_resolution(examples),
            "read": vars(read) | {"layout": _layout_name(read)},
            "init": start and start.fingerprint,
            "recipe": asdict(steps),
            "device": device,
            "validation": results,
            "versions": {library: version(library) for library in _LIBRARIES},
        }
        model = build_model(replace(info, provenance=provenance), networks)
    remove_partials(output)
    model.save(output)
    for path in checkpoints:
        path.unlink()
    return model.info
