"""A plan is a list of commands, so one that somebody else wrote is checked before it is run."""
