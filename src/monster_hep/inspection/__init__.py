"""Looking into a file before running on it."""
