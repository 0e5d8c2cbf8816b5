"""Merging several stored runs into one."""
