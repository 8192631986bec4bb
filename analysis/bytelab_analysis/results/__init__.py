"""From samples to a cell's figures: the metrics, and the doubts that withhold a verdict."""
