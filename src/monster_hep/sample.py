"""The events that come with the package."""

from pathlib import Path


def sample_path() -> Path:
    """Return the path of 2,000 simulated ttbar events, which no shipped model was trained on."""
    return Path(__file__).parent / "data" / "sample.root"
