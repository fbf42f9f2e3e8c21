"""From files to a model file."""

import os
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from tqdm import tqdm

from monster_hep.analysis.streaming import iterate_events
from monster_hep.arrays import Array
from monster_hep.atomic import destination, locked, remove_partials
from monster_hep.density.seen import TrainedEvents
from monster_hep.errors import InputError
from monster_hep.events.padding import UNLABELLED
from monster_hep.io.inputs import Inputs, resolve_inputs
from monster_hep.io.options import ReadOptions
from monster_hep.model.file import Model, load
from monster_hep.model.info import JetCuts, ModelInfo
from monster_hep.model.recipe import FINE_TUNING, Recipe
from monster_hep.model.signature import Signature
from monster_hep.nn.base import NETWORKS, Examples, Network
from monster_hep.nn.build import as_state, build_model, load_network, new_network
from monster_hep.nn.devices import checked_device
from monster_hep.nn.threads import torch_threads
from monster_hep.options import parameters
from monster_hep.training import data, top_mass
from monster_hep.training.augment import met_resolution
from monster_hep.training.checkpoint import Checkpoint
from monster_hep.training.trainer import Trainer

_LIBRARIES = ("monster-hep", "torch", "onnx", "awkward", "uproot", "numpy")
_FOLD_TOLERANCE = 0.25


def _plan(
    architecture: str | None, start: Model | None, folds: int | None, options: dict[str, Any]
) -> tuple[ModelInfo, Recipe]:
    """Share the options out among the network, its jet cuts and the recipe."""
    name = architecture or (start.info.architecture if start else "default")
    if name not in NETWORKS:
        raise InputError(f"architecture must be one of {', '.join(NETWORKS)}, not {name!r}")
    cls, given = NETWORKS[name], {k: x for k, x in options.items() if x is not None}
    of_shape, of_cuts, of_recipe = (
        {key: given.pop(key) for key in parameters(group) if key in given}
        for group in (cls.SHAPE, JetCuts, Recipe)
    )
    if given:
        raise InputError(f"the {name} network has no setting {min(given)}")
    known = start.info.shape if start and start.info.architecture == name else {}
    info = ModelInfo(
        architecture=name,
        shape=asdict(cls.SHAPE(**known | of_shape)),
        signature=cls.SIGNATURE,
        estimators=cls.ESTIMATORS,
        cache_events=cls.CACHE_EVENTS,
        cuts=replace(start.info.cuts if start else JetCuts(), **of_cuts),
        folds=folds or (start.info.folds if start else 1),
    )
    if start is None:
        return info, replace(cls.RECIPE, **of_recipe)
    if info.shape != known:
        raise InputError(f"init fixes the network, as {start.info.shape}: leave its settings out")
    if start.info.folds not in (1, info.folds):
        raise InputError(f"init has {start.info.folds} folds, and so must the new model")
    return info, replace(cls.RECIPE, **FINE_TUNING | of_recipe)


def _learnt(
    full: Signature,
    examples: Examples,
    recipe: Recipe,
    start: Model | None,
    tied: float | str | None,
) -> Signature:
    """The signature of what can be learnt from these events, with all that ``start`` knew."""
    read = examples.signature
    for kind in ("jet_extras", "event_extras"):
        if start and (had := getattr(start.info.signature, kind)) and had != getattr(read, kind):
            raise InputError(f"init takes the extra inputs {', '.join(had)}: name the same")
    kept = start.info.signature.roles if start else ()
    labels = zip(full.roles, examples.label, strict=False)
    unknown = [role for role, label in labels if role not in kept and not (label >= 0).any()]
    conditions = dict(full.conditions)
    if not (recipe.vary_met or recipe.harden):
        conditions.pop("met_resolution", None)
    if "top_mass" in conditions and tied is not None:
        taught = start.info.signature.conditions.get("top_mass") if start else None
        # One mass teaches no other, so none is accepted unless the start had learnt it.
        conditions["top_mass"] = taught or (
            (0, 0) if isinstance(tied, str) else (tied - 1, tied + 1)
        )
    extras: dict[str, Any] = {"jet_extras": read.jet_extras, "event_extras": read.event_extras}
    return replace(full.without_roles(*unknown), conditions=conditions, **extras)


def _label_from(network: Network, examples: Examples) -> None:
    """Where a role has no labels, draw them from a trained network, so that it is not forgotten."""
    rows = [examples.signature.event_rows.index(row) for row in network.signature.event_rows]
    per_jet = [examples.signature.jet_rows.index(row) for row in network.signature.jet_rows]
    generator = torch.Generator().manual_seed(0)
    roles = [examples.signature.roles.index(role) for role in network.signature.roles]
    lacking = (examples.label[roles] == UNLABELLED).any(0).nonzero()[:, 0]
    for events in lacking.split(1024) if len(lacking) else ():
        some = data.select(examples, events)
        label, uniform = some.label[roles], torch.rand(len(roles), len(events), generator=generator)
        drawn = network.drawn_labels(some.event[rows], some.slots[per_jet], label, uniform)
        for role, filled in zip(roles, torch.where(label == UNLABELLED, drawn, label), strict=True):
            examples.label[role, events] = filled


def _folds_by(numbers: Array | None, folds: int, start: Model | None) -> Literal["event", "lepton"]:
    """Event numbers choose the fold only if they share the events out evenly."""
    if start and start.info.folds > 1:
        if numbers is None and start.info.folds_by == "event":
            raise InputError("the folds of init go by event number, and the input has none")
        return start.info.folds_by
    if numbers is None:
        return "lepton"
    shares = np.bincount(numbers % folds, minlength=folds) * folds / len(numbers)
    return "event" if abs(shares - 1).max() < _FOLD_TOLERANCE else "lepton"


def _layout_name(read: ReadOptions) -> str | None:
    """Name the layout without its folder: a model is passed on, and paths are private."""
    layout = read.layout
    if layout is None:
        return None
    return Path(layout if isinstance(layout, str | os.PathLike) else layout.name).name


def _epochs(trainer: Trainer, checkpoint: Checkpoint, label: str, progress: bool) -> dict[str, Any]:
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


def fit(
    inputs: Inputs,
    output: str | os.PathLike[str],
    *,
    read: ReadOptions | None,
    architecture: str | None,
    init: str | os.PathLike[str] | None,
    folds: int | None,
    device: str,
    threads: int,
    progress: bool,
    options: dict[str, Any],
) -> ModelInfo:
    """Do the work of ``train``."""
    start = None if init is None else load(init)
    info, recipe = _plan(architecture, start, folds, options)
    checked_device(device)
    output = destination(output, "a model", load)
    files, read = resolve_inputs(inputs), read or ReadOptions()
    read = replace(read, truth=read.truth or "auto")
    if not (recipe.vary_met or recipe.harden):
        read = replace(read, met_resolution=None, met_covariance=None)

    with locked(output, wait=False), torch_threads(threads):
        chunks = iterate_events(files, read, info.signature)
        examples, numbers, masses = data.collect(chunks, info.signature, info.cuts)
        tied = top_mass.tie(masses, (examples.label[0] >= 0).numpy())
        if tied is None and "top_mass" not in info.signature.conditions:
            tied = top_mass.peak(masses)
        info = replace(
            info,
            signature=_learnt(info.signature, examples, recipe, start, tied),
            folds_by=_folds_by(numbers, info.folds, start),
            tied_top_mass=tied,
        )
        if start is not None:
            _label_from(load_network(start), examples)
        fold_of = info.fold_of(numbers, examples.signature.direction(examples.event)[0].numpy())
        networks, results, checkpoints = [], [], []
        trained = TrainedEvents.of(start)
        for fold in range(info.folds):
            network = new_network(info, recipe.seed)
            if start is not None:  # layers for new extra inputs are missing, and begin at zero
                state = as_state(start.weights(fold % start.info.folds))
                network.load_state_dict(state, strict=False)
            seen = examples if fold_of is None else examples.take(fold_of != fold)
            halves = data.split(seen, recipe.validation_fraction)
            if info.folds == 1:
                trained = trained.adding(halves[0], recipe.validation_fraction)
            trainer = Trainer(network, *halves, recipe, device=device, cuts=info.cuts)
            checkpoint = Checkpoint(
                trainer, output, f"{recipe} {network.SHAPE(**info.shape)} {fold}"
            )
            label = f"fold {fold}" if info.folds > 1 else "training"
            results.append(_epochs(trainer, checkpoint, label, progress))
            networks.append(network)
            checkpoints.append(checkpoint.path)
        provenance = {
            "files": [Path(str(file)).name for file in files],
            "events": len(examples.weight),
            "met_resolution": met_resolution(examples),
            "read": vars(read) | {"layout": _layout_name(read)},
            "init": start and start.fingerprint,
            "recipe": asdict(recipe),
            "device": device,
            "validation": results,
            "versions": {library: version(library) for library in _LIBRARIES},
        }
        model = build_model(replace(info, provenance=provenance), networks, trained)
        remove_partials(output)
        model.save(output)
        for path in checkpoints:
            path.unlink()
    return model.info
