"""Packing a run for a paper's supplement, and reproducing it from that archive."""
