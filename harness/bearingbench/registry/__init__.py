"""The pluggy manager, and drop-in plugin files."""
