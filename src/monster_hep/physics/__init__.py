"""Formulas on plain arrays. Nothing here needs torch, awkward or a file."""
