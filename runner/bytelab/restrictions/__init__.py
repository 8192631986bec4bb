"""What this host forbids or rations: which setting does it, and what lifts it.

Every command and `doctor` take their words from here, so that they agree.
"""
