"""Charts. `model` says what to draw, and `drawing` hands it to matplotlib."""
