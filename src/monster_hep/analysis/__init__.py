"""What every interface does with a chunk: select objects, run methods, fill spectra."""
