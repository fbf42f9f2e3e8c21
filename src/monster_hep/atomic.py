"""Writing files so that they appear whole or not at all."""

import glob
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(final: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden path beside ``final``, and rename it once the block ends without error."""
    final = Path(final)
    final.parent.mkdir(parents=True, exist_ok=True)
    partial = final.with_name(f".{final.name}.{uuid.uuid4().hex[:12]}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(final: str | os.PathLike[str]) -> None:
    """Delete what killed writers of ``final`` left behind. Call it only with no writer running."""
    final = Path(final)
    for partial in final.parent.glob(f".{glob.escape(final.name)}.*.partial"):
        partial.unlink(missing_ok=True)
