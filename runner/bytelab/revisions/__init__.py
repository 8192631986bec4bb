"""Judges commits. `git` reads them, `builds` builds them, and `gate` and `bisect` compare them."""
