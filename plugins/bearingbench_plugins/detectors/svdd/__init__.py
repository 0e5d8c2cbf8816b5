"""GA-SVDD, and the classic SVDD that it derives from."""
