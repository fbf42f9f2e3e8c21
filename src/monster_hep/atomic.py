"""Writing files so that they appear whole or not at all, and replace nobody else's."""

import glob
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from monster_hep.errors import InputError

_RECLAIMING, _LONGEST_WAIT = 0.5, 600.0


def writable(output: str | os.PathLike[str], *, folder: bool = False) -> Path:
    """Return the path of an output file or folder, or say why nothing could be written there."""
    # A URL that went through pathlib has lost one of its slashes.
    if re.match(r"[A-Za-z][\w+.-]+:/", os.fspath(output)):
        raise InputError("the output is a URL, and must be local: write it here, then copy it")
    path = Path(output).expanduser()
    if path.is_dir() and not folder:
        raise InputError(f"the output {output} is a folder: name a file")
    places = (path.absolute(), *path.absolute().parents)[not folder :]
    nearest = next(place for place in places if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"cannot write {output}, since {nearest} is no folder that can be written")
    return path


def destination(
    output: str | os.PathLike[str], kind: str, is_ours: Callable[[Path], object]
) -> Path:
    """Return the path of an output file, unless it would replace anything but one of its kind."""
    path = writable(output)
    if path.exists() and path.stat().st_size:
        try:
            ours = is_ours(path)
        except Exception:  # foreign bytes can fail to parse in any number of ways
            ours = False
        if not ours:
            raise InputError(
                f"{output} exists and is not {kind} written by monster-hep: delete it, or choose "
                "another output"
            )
    return path


def partial_path(final: Path) -> Path:
    """A new hidden name beside ``final``."""
    return final.with_name(f".{final.name}.{uuid.uuid4().hex[:12]}.partial")


@contextmanager
def atomic_path(final: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden path beside ``final``, and rename it once the block ends without error."""
    final = Path(final)
    final.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(final)
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(final: Path, *, recursive: bool = False) -> None:
    """Delete what killed writers of a file, or within a folder, left. Call it under the lock."""
    ending = f".{'[0-9a-f]' * 12}.partial"
    hidden = f".{glob.escape(final.name)}{ending}"
    for partial in final.rglob(f".*{ending}") if recursive else final.parent.glob(hidden):
        partial.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, *, wait: bool) -> Iterator[None]:
    """Keep other runs from an output file or folder. A lock that a killed run left is reclaimed."""
    from filelock import SoftFileLock, Timeout

    marker = path / ".monster-hep.lock" if path.is_dir() else path.with_name(f".{path.name}.lock")
    lock = SoftFileLock(marker)
    try:
        lock.acquire(timeout=_LONGEST_WAIT if wait else _RECLAIMING)
    except Timeout:
        pass
    else:
        try:
            yield
        finally:
            lock.release()
        return
    raise InputError(
        f"another run is writing to {path}: wait for it, or if none is, delete {marker}"
    )
