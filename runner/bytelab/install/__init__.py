"""This copy of the lab: where its sources, programs and cache are, and which revision it is."""
