"""Awkward arrays in and out: no file and no model is touched here."""
