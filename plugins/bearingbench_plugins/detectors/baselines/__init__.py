"""Established methods that a new detector is compared with. See docs/methods/baselines.md."""

# Keep this file free of imports: workers would preload torch for every detector in the package.
