"""The coffea processor."""

from monster_hep.processor.neutrino import NeutrinoProcessor
from monster_hep.processor.rows import Rows

__all__ = ["NeutrinoProcessor", "Rows"]
