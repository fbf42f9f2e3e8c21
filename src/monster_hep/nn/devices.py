"""Choosing a device, and recording work on it as a CUDA graph."""

from collections.abc import Callable

import torch

from monster_hep.errors import DeviceError


def checked_device(name: str) -> torch.device:
    """Return the named device, or raise if it is absent: there is no fallback."""
    kind, _, number = name.partition(":")
    if name == "cpu":
        return torch.device(name)
    if kind != "cuda" or not (number == "" or number.isdecimal()):
        raise DeviceError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {name!r}")
    if int(number or 0) >= torch.cuda.device_count():
        raise DeviceError(
            f"device {name!r} was asked for, but torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} CUDA devices: use device='cpu', or a CUDA build of torch"
        )
    return torch.device("cuda", int(number) if number else torch.cuda.current_device())


def record(work: Callable[[], object], device: torch.device) -> torch.cuda.CUDAGraph:
    """Run ``work`` twice to warm up, then capture its kernels to be replayed as one launch."""
    stream = torch.cuda.Stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(device):
        with torch.cuda.stream(stream):
            work()
            work()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            work()
    torch.cuda.current_stream(device).wait_stream(stream)
    return graph
