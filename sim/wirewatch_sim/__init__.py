"""A simulated overhead line, and a virtual board that runs the real firmware."""
