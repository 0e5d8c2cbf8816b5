"""The benchmark file, as typed models, and the plugins that it configures."""
