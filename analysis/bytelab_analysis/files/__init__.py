"""Reads users' text and TOML files, and writes files so that a kill leaves them whole."""
