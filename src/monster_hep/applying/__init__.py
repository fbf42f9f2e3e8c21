"""Running the reconstruction over files."""
