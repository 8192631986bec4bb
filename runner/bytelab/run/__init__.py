"""The machinery of one run: its session and manifest, its rounds, and when it stops."""
