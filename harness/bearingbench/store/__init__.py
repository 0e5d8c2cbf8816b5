"""The run directory as typed models: writing, reading and migration."""
