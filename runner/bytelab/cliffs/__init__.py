"""Runs the cliff finder's probes, and confirms what `bytelab_analysis.cliffs` finds in them."""
