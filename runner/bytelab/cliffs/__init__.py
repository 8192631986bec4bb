"""Runs the probes of the cliff finder. The bands are found in `bytelab_analysis.cliffs`."""
