"""Times the cells of a round side by side, in short turns."""
