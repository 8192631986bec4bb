"""Charts. `model` says what to draw, `results` fills it in, and `drawing` hands it to matplotlib.

`drawing` is imported only when a picture is asked for, so Markdown never waits for matplotlib.
"""
