"""`--prove` runs the command again with a fix made from outside, and measures the gain."""
