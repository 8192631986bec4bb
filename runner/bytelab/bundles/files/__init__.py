"""A user's own programs and inputs: which they are, carrying them, and running on the same ones."""
