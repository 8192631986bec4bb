"""One module a subcommand, each with a click `command` that returns the exit status, or None.

`bytelab --help` imports them all, so they import anything heavy inside their functions.
"""
