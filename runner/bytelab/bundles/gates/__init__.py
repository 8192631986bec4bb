"""A gate's run in a bundle: its commits and changes, and building them again."""
