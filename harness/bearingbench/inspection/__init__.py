"""`inspect`: what a run would read from a file or a directory."""
