"""Signal processing and numerical routines that several plugins share."""
