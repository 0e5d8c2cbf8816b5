"""The disposable cache: its entries, their content keys, and fingerprints of code."""
