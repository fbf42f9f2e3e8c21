"""Telling one input from another, and one of a user's functions from another."""

from collections import Counter
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any
from uuid import UUID

import awkward as ak
import uproot

from monster_hep.io.identity import identify
from monster_hep.io.inputs import InputFile

# What coffea plans with for a reproducible ROOT file, and for Parquet.
_NO_UUID = (None, "", str(UUID(int=0)), str(UUID(bytes=b"NO_UUID_0000_000")))


def uuid_of(events: ak.Array, file: InputFile) -> tuple[str, Counter[int]]:
    """The UUID of the file that was read, and the ``stale`` of ``share_of``."""
    handle: Any = getattr(events.attrs.get("@events_factory"), "file_handle", None)
    found = getattr(getattr(handle, "file", handle), "uuid", None)
    if found and found.int:
        uuid = str(found)
    elif file.is_remote or Path(file).is_file():  # the oldest coffea keeps no handle
        uuid = identify(file).uuid
    else:
        return file.path, Counter()
    if events.metadata.get("fileuuid") in (uuid, *_NO_UUID):
        return uuid, Counter()
    with uproot.open({file.path: None}) as opened:
        return uuid, Counter({opened[file.tree].num_entries: len(events)})


def code_of(function: Any) -> Any:
    """What tells one selection from another, as far as the function itself shows."""
    if isinstance(function, partial):
        return [code_of(function.func), code_of(function.args), code_of(function.keywords)]
    if isinstance(function, dict | tuple):
        return [code_of(x) for x in (function.items() if isinstance(function, dict) else function)]
    if isinstance(function, FunctionType):
        cells = tuple(x.cell_contents for x in function.__closure__ or ())
        simple = tuple(x for x in cells if isinstance(x, int | float | str))
        return code_of((function.__code__, function.__defaults__, simple))
    if isinstance(function, CodeType):
        return [function.co_code, function.co_names, code_of(function.co_consts)]
    return function if isinstance(function, int | float | str) else type(function).__name__
