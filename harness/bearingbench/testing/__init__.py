"""Tools for plugin authors: `check` tests a plugin's contract, and `new` writes a plugin."""
