"""The plugin API. Plugins import its public names from `bearingbench` itself."""
