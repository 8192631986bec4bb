"""What follows from the comparisons: what is still open, what may pass, how far to trust a run."""
