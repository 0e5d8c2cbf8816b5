"""From the records of a dataset to the windows that a detector is given."""
