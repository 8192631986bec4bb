"""Charts, drawn by matplotlib.

Only `canvas` imports it, and only when a panel's picture is asked for, so Markdown never waits for
it. Colours come from a style sheet, so that they follow dark mode.
"""
