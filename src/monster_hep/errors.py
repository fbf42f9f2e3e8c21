"""The package's exceptions. None is an OSError, which coffea's ``skipbadfiles`` would swallow."""


class MonsterError(Exception):
    """Base of every error that monster_hep raises on purpose."""


class InputError(MonsterError, ValueError):
    """An argument, input file or setting cannot be used; the message says how to fix it."""


class ModelFileError(MonsterError, ValueError):
    """A model file is missing, damaged, too large or from a newer release."""


class MissingExtraError(MonsterError, ImportError):
    """An optional dependency is not installed; the message names the extra."""


class DeviceError(MonsterError, RuntimeError):
    """The requested device is not available."""
