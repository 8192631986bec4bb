"""A run in one file for a reviewer, and running it again. Whatever is read here is a stranger's."""
