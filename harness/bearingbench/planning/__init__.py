"""Planning a benchmark: its dataset indexes, folds, cells and device. Nothing is fitted here."""
