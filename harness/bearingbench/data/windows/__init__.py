"""From ingested records to a detector's input: frame, shard, index, transform and perturb."""
