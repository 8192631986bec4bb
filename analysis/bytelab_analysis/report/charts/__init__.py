"""Charts as SVG.

Heights are in pixels and widths in per cent, so that a chart fills a phone or a desktop while its
text keeps its size. Colours come from a style sheet, so that they follow dark mode.
"""
