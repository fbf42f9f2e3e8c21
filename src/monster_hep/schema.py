"""A NanoEvents schema that reopens this package's output files as four-vectors."""

from typing import Any, ClassVar

from coffea.nanoevents import NanoAODSchema

NEUTRINOS = ("Neutrino", "NeutrinoW")


class NeutrinoSchema(NanoAODSchema):  # type: ignore[misc]
    """NanoAOD in which ``Neutrino`` and ``NeutrinoW`` add to leptons and jets.

    Rows whose ``valid`` flag is false come back as None, so that their fill values cannot
    be mistaken for a result. Any other NanoAOD branches in the file open as usual.
    """

    warn_missing_crossrefs = False  # an output file has none of NanoAOD's collections
    mixins: ClassVar[dict[str, str]] = NanoAODSchema.mixins | dict.fromkeys(
        NEUTRINOS, "PtEtaPhiMCandidate"
    )
    # A candidate needs a charge, and the mass column already holds the zeros.
    alias_items: ClassVar[dict[str, str]] = NanoAODSchema.alias_items | {
        f"{name}_charge": f"{name}_mass" for name in NEUTRINOS
    }

    def __init__(self, base_form: dict[str, Any], version: str = "latest") -> None:
        super().__init__(base_form, version)
        self._form["contents"] = [
            _none_where_invalid(form) if name in NEUTRINOS else form
            for name, form in zip(self._form["fields"], self._form["contents"], strict=True)
        ]


def _none_where_invalid(record: dict[str, Any]) -> dict[str, Any]:
    fields = dict(zip(record["fields"], record["contents"], strict=True))
    if "b_valid" in fields:  # as an index, the stored -1 would choose the last jet
        fields["b_index"] = _masked(fields["b_index"], fields["b_valid"])
    return _masked(record | {"contents": list(fields.values())}, fields["valid"])


def _masked(form: dict[str, Any], flag: dict[str, Any]) -> dict[str, Any]:
    return {
        "class": "ByteMaskedArray",
        "mask": "i8",
        "valid_when": True,
        "content": form,
        "form_key": flag["form_key"],
    }
