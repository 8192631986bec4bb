"""What precedes a timed run: set-ups and their clashes, checks, cold files and warm-ups."""
