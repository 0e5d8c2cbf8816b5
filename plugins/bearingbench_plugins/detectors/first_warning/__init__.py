"""first-warning: band levels and envelope periodicities, tracked from snapshot to snapshot."""
