"""The optional dependencies, and what to say when one is absent."""

from importlib.util import find_spec

from monster_hep.errors import MissingExtraError


def require(extra: str, purpose: str, *modules: str) -> None:
    """Raise, in one line, unless an extra's modules are installed: by default, that of its name."""
    if not all(map(find_spec, modules or (extra,))):
        raise MissingExtraError(f"{purpose} needs an extra: pip install 'monster-hep[{extra}]'")
