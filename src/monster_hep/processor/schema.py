"""A NanoEvents schema that reopens this package's output files as four-vectors."""

import re
from typing import Any

from coffea.nanoevents import NanoAODSchema

from monster_hep.events.results import CANDIDATE
from monster_hep.io.variations import NOSYS
from monster_hep.model.signature import VECTOR

Form = dict[str, Any]


class NeutrinoSchema(NanoAODSchema):  # type: ignore[misc]
    """NanoAOD in which ``Neutrino``, ``NeutrinoW`` and any other result add to leptons and jets.

    Rows whose ``valid`` flag is false come back as None, so that their fill values cannot
    be mistaken for a result. A variation is a collection such as ``Neutrino_jesTotalUp``. Any
    other NanoAOD branches in the file open as usual.

    Examples:
        >>> import monster_hep as mh
        >>> from coffea.nanoevents import NanoEventsFactory
        >>> _ = mh.apply(mh.sample_path(), "out.root")
        >>> friend = NanoEventsFactory.from_root({"out.root": "Events"}, schemaclass=NeutrinoSchema)
        >>> len((mh.sample_events().Jet + friend.events().Neutrino).mass)
        2000
    """

    warn_missing_crossrefs = False  # an output file has none of NanoAOD's collections

    def __init__(self, base_form: Form, version: str = "latest") -> None:
        super().__init__(base_form, version)
        collections = dict(zip(self._form["fields"], self._form["contents"], strict=True))
        for name, form in list(collections.items()):
            collections |= {name + ending: _result(x) for ending, x in _variations(form).items()}
        self._form |= {"fields": list(collections), "contents": list(collections.values())}


def _variations(record: Form) -> dict[str, Form]:
    """A result's columns, by what their collection's name is to end in."""
    fields = dict(zip(record.get("fields") or (), record.get("contents", ()), strict=False))
    nominal = NOSYS if f"valid{NOSYS}" in fields else ""
    if f"valid{nominal}" not in fields:
        return {}
    found = {}
    endings = [name.removeprefix("valid") for name in fields if re.match("valid(_|$)", name)]
    for ending in sorted(endings, key=len, reverse=True):
        own = {k.removesuffix(ending): fields.pop(k) for k in list(fields) if k.endswith(ending)}
        found["" if ending == nominal else ending] = _record(record, own)
    return found


def _result(record: Form) -> Form:
    """Lay a collection out as a call returns it. Its columns' names tell its signature."""
    fields = dict(zip(record["fields"], record["contents"], strict=True))
    prefixes = [name.removesuffix("pt") for name in fields if name.rpartition("_")[2] == "pt"]
    prefixes = [prefix for prefix in prefixes if all(prefix + part in fields for part in VECTOR)]
    if not prefixes:
        return record
    for name in fields:
        if (flag := name.removesuffix("index") + "valid") in fields:
            fields[name] = _masked(fields[name], fields[flag])  # -1 would choose the last jet
    # A candidate needs a charge, and a neutrino's mass is a column of zeros.
    zeros = fields[min(prefixes, key=lambda prefix: "neutrino" not in prefix) + "mass"]
    if prefixes == [""]:
        return _masked(_candidate(record, fields, zeros), fields["valid"])
    for prefix in prefixes:
        parts = {part: fields.pop(prefix + part) for part in VECTOR}
        fields[prefix.removesuffix("_")] = _candidate(record, parts, zeros)
    return _masked(_record(record, fields), fields["valid"])


def _record(like: Form, fields: dict[str, Form]) -> Form:
    return like | {"fields": list(fields), "contents": list(fields.values())}


def _candidate(like: Form, fields: dict[str, Form], charge: Form) -> Form:
    parameters = like["parameters"] | {"__record__": CANDIDATE}
    return _record(like, fields | {"charge": charge}) | {"parameters": parameters}


def _masked(form: Form, flag: Form) -> Form:
    return {
        "class": "ByteMaskedArray",
        "mask": "i8",
        "valid_when": True,
        "content": form,
        "form_key": flag["form_key"],
    }
