"""The built-in benchmark files, installed as the package `bearingbench_benchmarks`."""
