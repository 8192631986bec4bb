"""Runs both sides of a confirmed difference again, untimed, to learn its likely cause."""
