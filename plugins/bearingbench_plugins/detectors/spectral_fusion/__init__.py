"""spectral-fusion: four indicators of a whole snapshot, each scaled by its healthy tolerance."""
