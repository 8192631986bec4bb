"""Published claims, declared as data and judged from a run's samples.

A verdict is about the machine that made the run. It says nothing against the author's measurement.
"""
