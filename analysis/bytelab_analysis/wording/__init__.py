"""Figures, ratios and verdicts in words. Whatever people read is spelled here."""
