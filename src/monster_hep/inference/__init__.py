"""Running a method on events: runtimes, the reconstructor, the posterior and the export."""
