"""Neutrino reconstruction for events with one lepton."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that nobody waits for torch or coffea.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
