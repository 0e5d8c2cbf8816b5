"""Running a benchmark: executing its cells and writing the run directory."""
