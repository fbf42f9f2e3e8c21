"""What a caller says about events, as the rows that a network takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from monster_hep.arrays import Array
from monster_hep.errors import InputError
from monster_hep.model.signature import Signature

COVARIANCE = ("xx", "xy", "yy")
_MOST_STRETCH = 0.9


def covariance_fields(fields: list[str]) -> list[str]:
    """The fields of a record that hold xx, xy and yy, as NanoAOD's ``covXX`` does."""
    found = {field.lower().removeprefix("cov").strip("_"): field for field in fields}
    if not found.keys() >= set(COVARIANCE):
        raise InputError("met_covariance is (xx, xy, yy), or a record with covXX, covXY and covYY")
    return [found[name] for name in COVARIANCE]


def covariance_parts(covariance: Any) -> list[Any]:
    """Take a covariance apart into xx, xy and yy."""
    if isinstance(covariance, tuple | list) and len(covariance) == len(COVARIANCE):
        return list(covariance)
    return [covariance[field] for field in covariance_fields(getattr(covariance, "fields", []))]


@np.errstate(all="ignore")
def covariance_rows(xx: Any, xy: Any, yy: Any, scale: float) -> dict[str, Array]:
    """The resolution in GeV and the stretch. A matrix that is no covariance counts as not given."""
    total = np.where((xx > 0) & (yy > 0) & (xy * xy <= 1.001 * xx * yy), xx + yy, np.inf)
    x, diagonal = np.nan_to_num((xx - yy) / total), np.nan_to_num(2 * xy / total)
    trained = _MOST_STRETCH / np.maximum(np.hypot(x, diagonal), _MOST_STRETCH)
    resolution = np.where(np.isfinite(total), np.sqrt(total / 2) * scale, np.nan)
    rows: dict[str, Any] = {"met_stretch_x": x * trained, "met_stretch_xy": diagonal * trained}
    return rows | {"met_resolution": resolution}


def check_top_mass(top_mass: object, signature: Signature) -> None:
    """Refuse one that a model cannot be told, which would make a variation of it do nothing."""
    if top_mass is not None and "top_mass" not in signature.conditions:
        raise InputError("this model is tied to the top mass of its training: leave top_mass out")


def check_constants(constants: Mapping[str, float], signature: Signature) -> None:
    """Refuse a condition that was given for all events and that the model was not trained for."""
    for name, (low, high) in signature.conditions.items():
        if name == "met_resolution" and "met_stretch_x" in constants and np.isnan(constants[name]):
            raise InputError("met_covariance needs xx > 0, yy > 0 and xy^2 <= xx yy")
        if not low <= constants.get(name, low) <= high:
            raise InputError(
                f"{name} is {constants[name]:g} GeV, outside the {low:g} to {high:g} GeV that the "
                "model was trained for: give a value in that range, or leave it out"
            )
