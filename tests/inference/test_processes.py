"""Forks, spawns and threads, and the state of other libraries."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from plain_events import plain

import monster_hep as mh

WORKERS = """
import multiprocessing, sys
import torch
from plain_events import plain
import monster_hep as mh

def answer(reco):
    return reco(**plain(300)).pt.tolist()

if __name__ == "__main__":
    torch.set_num_threads(2)
    (torch.ones(500, 500) @ torch.ones(500, 500)).sum()  # starts the pool that a fork inherits
    recos = [mh.NeutrinoReconstructor(estimator=name, threads=2) for name in (None, "empirical")]
    results = []
    for method in ("fork", None, "fork", "spawn"):
        if method is None:
            results.append([answer(reco) for reco in recos])
        else:
            with multiprocessing.get_context(method).Pool(1) as pool:
                results.append(pool.map(answer, recos))
    assert all(result == results[0] for result in results)
"""

STATE = """
import random, sys, warnings
import awkward as ak, numpy as np
from plain_events import plain
import monster_hep as mh

arguments, behaviours = plain(50), dict(ak.behavior)
mh.NeutrinoReconstructor()(**arguments)
mh.solve_w_mass(arguments["lepton"], arguments["met"])
assert not {"torch", "coffea", "matplotlib"} & sys.modules.keys()

import torch
torch.set_num_threads(2)

def state():
    return (
        torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype(),
        torch.get_rng_state().tolist(), np.geterr(), np.random.get_state()[1].tolist(),
        torch.distributions.Distribution._validate_args, dict(ak.behavior),
    )

before = state()
reco = mh.NeutrinoReconstructor(estimator="lbfgs")
reco(**arguments)
reco.posterior(**arguments).interval("pz")
reco.module()
read = mh.ReadOptions(truth="GenNu")
mh.train(mh.sample_path(), sys.argv[1], read=read, architecture="paper", epochs=1, layers=1)
assert state() == before
assert dict(ak.behavior) == behaviours
"""


@pytest.mark.parametrize("program", [WORKERS, STATE], ids=["fork and spawn", "global state"])
def test_in_a_fresh_process(program, tmp_path, monkeypatch):
    script = tmp_path / "program.py"
    script.write_text(program)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "helpers"))
    command = [sys.executable, script, tmp_path / "model.monster"]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("estimator", [None, "empirical"])
def test_threads_share_a_reconstructor(estimator):
    reco, threads = mh.NeutrinoReconstructor(estimator=estimator), torch.get_num_threads()
    inputs = [plain(100 + 10 * i) for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda arguments: reco(**arguments).pt.tolist(), inputs))
    assert results == [reco(**arguments).pt.tolist() for arguments in inputs]
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == threads
