"""`doctor --verify`: has the lab measure work whose answer is known, on all that the machine has.

A check is a function that takes an empty folder for its runs, and yields findings.
"""
