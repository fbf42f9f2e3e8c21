"""Telling one input from another, and one of a user's functions from another."""

from collections import Counter
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import awkward as ak

from monster_hep.io.identity import identify
from monster_hep.io.inputs import InputFile


def uuid_of(events: ak.Array, file: InputFile) -> tuple[str, Counter[int]]:
    """The UUID of the file that was read, and the ``stale`` of ``share_of``."""
    handle: Any = getattr(events.attrs.get("@events_factory"), "file_handle", None)
    found = getattr(getattr(handle, "file", handle), "uuid", None)
    if not (found and found.int):
        is_file = file.is_remote or Path(file).is_file()
        return identify(file).uuid if is_file else file.path, Counter()
    is_stale = (events.metadata.get("fileuuid") or str(found)) != str(found)
    return str(found), Counter({handle[file.tree].num_entries: len(events)} if is_stale else {})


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
