"""Tells a difference in work from one that comes only from where the code happens to lie."""
