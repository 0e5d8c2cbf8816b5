"""AADI-AD and the two autoencoders that its paper compares it with."""
