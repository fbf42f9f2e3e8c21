"""Reading the descriptions that earlier formats stored."""

from typing import Any

_FORMAT_1: dict[str, dict[str, Any]] = {
    "default": {"estimators": ("on_shell", "unconstrained", "component"), "cache_events": 1024},
    "paper": {"estimators": ("component",), "cache_events": 64},
}


def from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had two architectures, whose names implied the signature."""
    is_paper = stored["architecture"] == "paper"
    outputs = {"neutrino": "vector"} | ({} if is_paper else {"dp68": "radius"})
    if stored["finds_b_jet"]:
        outputs |= {"b_index": "jet", "b_prob": "probability"}
    signature = {
        "collection": "Neutrino",
        "outputs": outputs,
        "flavour": is_paper,
        "conditions": {"met_resolution": (12, 50)} if stored.get("takes_resolution") else {},
        **{name: stored[name] for name in ("jet_extras", "event_extras")},
    }
    return {
        **_FORMAT_1[stored["architecture"]],
        **{name: stored[name] for name in ("shape", "folds", "provenance")},
        "architecture": "paper" if is_paper else "ttbar",
        "signature": signature,
        "trusts_event_numbers": True,
        "cuts": {name: stored[name] for name in ("jet_min_pt", "jet_max_eta")},
    }
