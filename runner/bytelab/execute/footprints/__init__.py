"""Watches a user's cell once, untimed, to learn what it runs, reads and changes."""
