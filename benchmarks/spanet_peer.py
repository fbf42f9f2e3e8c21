"""SPANet (``pip install spanet``), trained and run on our events.

The event description is that of its lepton+jets demo; the sizes and regressions are those of its
semileptonic example. Its own trainer no longer starts with current NumPy and Lightning, so its
model, losses and optimiser are driven from here. In its favour, events are first turned into the
lepton's frame.
"""

import contextlib
import io
import json
import math
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import onnxruntime
import torch

from monster_hep.arrays import Array
from monster_hep.events.flat import masses_of
from monster_hep.events.padding import NO_JET, PaddedEvents
from monster_hep.physics.kinematics import Momentum, to_polar

EVENT = {
    "INPUTS": {
        "SEQUENTIAL": {
            "Momenta": {
                **dict.fromkeys(("mass", "pt"), "log_normalize"),
                **dict.fromkeys(("eta", "sin_phi", "cos_phi"), "normalize"),
                **dict.fromkeys(("qtag", "btag", "etag", "utag"), "none"),
            }
        },
        "GLOBAL": {"Met": {"met": "log_normalize", "sin_phi": "normalize", "cos_phi": "normalize"}},
    },
    "EVENT": {"lt": ["b"], "ht": ["b", "q1", "q2"]},
    "PERMUTATIONS": {"ht": [["q1", "q2"]]},
    "REGRESSIONS": {"EVENT": ["px", "py", "pz", "log_m_tt"]},
}
OPTIONS = {
    **dict.fromkeys(("hidden_dim", "transformer_dim"), 64),
    "num_encoder_layers": 6,
    "num_branch_embedding_layers": 5,
    "num_branch_encoder_layers": 3,
    "num_jet_encoder_layers": 1,
    "num_detector_layers": 2,
    "num_regression_layers": 3,
    "linear_block_type": "GRU",
    "transformer_type": "Gated",
    "linear_activation": "gelu",
    "partial_events": True,
    "optimizer": "AdamW",
    "learning_rate": 0.0015,
    "l2_penalty": 0.0002,
    **dict.fromkeys(("detection_loss_scale", "regression_loss_scale"), 1.0),
    "batch_size": 128,
    "num_gpu": 0,
}
ROLES = ("lt/b", "ht/b", "ht/q1", "ht/q2")
_WARMUP, _CHECKS = 0.02, 9
_UNIT = 100.0

Sample = PaddedEvents[Array]


def _turned(sample: Sample) -> tuple[Array, Array, Array]:
    """The lepton's phi, and the mirrors that make MET's py and the lepton's eta positive."""
    event = sample.named_event()
    sides = np.sin(event["met_phi"] - event["lepton_phi"]), event["lepton_eta"]
    return event["lepton_phi"], *(np.where(side < 0, -1, 1) for side in sides)


def _write(sample: Sample, path: Path) -> None:
    event, jets, truth = sample.named_event(), sample.named_slots(), sample.named_truth()
    phi, sign_y, sign_z = _turned(sample)
    both = {k: np.vstack((event[f"lepton_{k}"], jets[k])) for k in ("pt", "eta", "phi", "mass")}
    mask, angle, is_muon = both["pt"] > 0, (both["phi"] - phi) * sign_y, event["lepton_is_muon"]
    first = np.arange(len(mask))[:, None] == 0
    tag = np.vstack((0 * phi, jets["btag"]))
    momenta = {"mass": abs(both["mass"]), "pt": both["pt"], "eta": both["eta"] * sign_z}
    momenta |= {"sin_phi": np.sin(angle), "cos_phi": np.cos(angle), "btag": tag}
    momenta |= {"qtag": ~first * (1 - tag), "etag": first * (1 - is_muon), "utag": first * is_muon}
    met_angle, nu = (event["met_phi"] - phi) * sign_y, Momentum.of(truth, "neutrino_")
    _, *p = Momentum(nu.pt, nu.eta * sign_z, (nu.phi - phi) * sign_y, nu.mass).cartesian()
    columns = {f"INPUTS/Momenta/{name}": (x * mask).T for name, x in momenta.items()}
    columns |= {"INPUTS/Met/met": event["met_pt"], "INPUTS/Met/sin_phi": np.sin(met_angle)}
    columns["INPUTS/Met/cos_phi"] = np.cos(met_angle)
    targets = *(x / _UNIT for x in p), np.log(masses_of(sample.signature, truth)["m_tt"])
    for name, values in zip(EVENT["REGRESSIONS"]["EVENT"], targets, strict=True):
        columns[f"REGRESSIONS/EVENT/{name}"] = values
    with h5py.File(path, "w") as file:
        for name, values in columns.items():
            file[name] = np.ascontiguousarray(values, np.float32)
        file["INPUTS/Momenta/MASK"] = mask.T
        for role, slot in zip(ROLES, sample.label, strict=True):
            file[f"TARGETS/{role}"] = np.where(slot < 0, -1, slot + 1)


class _Bare(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        outputs = self.model((tensors[:2], tensors[2:]))
        return [*outputs.assignments, *outputs.regressions.values()]


class Spanet:
    """The network of a folder that holds its training events, and its weights once trained."""

    def __init__(self, folder: Path, training: Sample | None = None) -> None:
        vars(np)["object"] = object  # which its loss still uses
        import numba
        import spanet

        # Importing it starts numba's threads, which torch then takes up too.
        numba.set_num_threads(1)
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)  # they slow its gates down fourfold
        self.folder = folder
        if training is not None:
            folder.mkdir(parents=True, exist_ok=True)
            _write(training, folder / "training.h5")
            (folder / "event.yaml").write_text(json.dumps(EVENT))
        events = str(folder / "training.h5")
        options = spanet.Options(str(folder / "event.yaml"), events, events)
        options.update_options(OPTIONS)
        torch.manual_seed(0)
        with contextlib.redirect_stdout(io.StringIO()):
            self.model = spanet.JetReconstructionModel(options)
        self.model.log = lambda *_, **__: None
        if training is None:
            self.model.load_state_dict(torch.load(folder / "weights.pt"))
        self.model.eval()

    def inputs(self, sample: Sample) -> Any:
        """Events as SPANet's own data set reads them."""
        _write(sample, self.folder / "events.h5")
        with contextlib.redirect_stdout(io.StringIO()):
            return self.model.dataset(str(self.folder / "events.h5"), self.model.event_info)

    def predict(self, sample: Sample) -> dict[str, Array]:
        """The neutrino, m_tt and each role's slot."""
        events, found = self.inputs(sample), np.zeros((8, len(sample.weight)))
        for rows in by_jet_count(events).split(512):
            assignments, _, regressions, _ = self.model.predict(trimmed(events[rows]).sources)
            found[:, rows] = np.vstack((np.hstack(assignments).T - 1, *regressions.values()))
        (phi, sign_y, sign_z), slots = _turned(sample), found[:4].astype(int).clip(NO_JET)
        slots[2:].sort(0)
        pt, eta, angle = to_polar(*found[4:7] * _UNIT)
        rows = {"neutrino_pt": pt, "neutrino_eta": eta * sign_z, "m_tt": np.exp(found[7])}
        rows["neutrino_phi"] = angle * sign_y + phi
        return rows | {f"{k}_slot": x for k, x in zip(sample.signature.roles, slots, strict=True)}

    def bare_passes(self, sample: Sample) -> Iterator[tuple[int, Callable[[], object]]]:
        """Runs of the bare network, in torch and in ONNX Runtime, each with its batch size.

        In its favour, the events have four jets and no padding, and no assignment is extracted.
        """
        events = self.inputs(sample)
        rows = (events.num_vectors == 6).nonzero()[:, 0]
        for size in (32, 256):
            tensors = [x for source in trimmed(events[rows[:size]]).sources for x in source]
            bare, graph = _Bare(self.model).eval(), io.BytesIO()
            with warnings.catch_warnings(action="ignore"):
                torch.onnx.export(bare, tuple(tensors), graph, dynamo=False)
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            session = onnxruntime.InferenceSession(graph.getvalue(), options)
            feed = {
                at.name: x.numpy() for at, x in zip(session.get_inputs(), tensors, strict=False)
            }
            yield len(tensors[0]), partial(torch.inference_mode()(bare.forward), *tensors)
            yield len(tensors[0]), partial(session.run, None, feed)

    def fit(self, validation: Sample, minutes: float) -> None:
        """Train for some CPU time along one cosine, and keep the best validation accuracy."""
        model, events = self.model, self.model.training_dataset
        (optimiser,), _ = model.configure_optimizers()
        optimiser = torch.optim.AdamW(
            [{k: group[k] for k in ("params", "weight_decay")} for group in optimiser.param_groups],
            fused=True,
        )
        complete = validation.take((validation.label >= 0).all(0))
        spent, seen, history = 0.0, 0, []
        for rows in self._batches(events):
            start, progress = time.process_time(), spent / (60 * minutes)
            cosine = 0.5 + 0.5 * math.cos(math.pi * progress)
            for group in optimiser.param_groups:
                group["lr"] = OPTIONS["learning_rate"] * min(progress / _WARMUP + 0.01, cosine)
            optimiser.zero_grad()
            model.train().training_step(trimmed(events[rows]), 0).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            optimiser.step()
            spent, seen = spent + time.process_time() - start, seen + len(rows)
            if spent >= 60 * minutes * (len(history) + 1) / _CHECKS:
                model.eval()
                found = self.predict(complete)
                slots = [found[f"{role}_slot"] for role in complete.signature.roles]
                accuracy = float((slots == complete.label).all(0).mean())
                history.append(
                    {"minutes": spent / 60, "epochs": seen / len(events), "right": accuracy}
                )
                if accuracy == max(each["right"] for each in history):
                    torch.save(model.state_dict(), self.folder / "weights.pt")
                (self.folder / "history.json").write_text(json.dumps(history))
                print(history[-1], flush=True)
                if len(history) == _CHECKS:
                    return

    @staticmethod
    def _batches(events: Any) -> Any:
        """For ever. The rare events with many jets go together, so that few batches pad to ten."""
        size = OPTIONS["batch_size"]
        while True:
            order = torch.randperm(len(events))
            order = order[(events.num_vectors[order] - 8).clamp(min=0).sign().argsort(stable=True)]
            batches = order[: len(order) // size * size].reshape(-1, size)
            yield from batches[torch.randperm(len(batches))]


def by_jet_count(events: Any) -> torch.Tensor:
    """The order that wastes least on padding."""
    return events.num_vectors.argsort(stable=True)


def trimmed(batch: Any) -> Any:
    """A batch without the slots that none of its events fills."""
    momenta, met = batch.sources
    width = int(momenta.mask.sum(1).max())
    return batch._replace(sources=[type(momenta)(*(x[:, :width] for x in momenta)), met])
