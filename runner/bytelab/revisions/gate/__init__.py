"""The regression gate: two revisions, each built in its own tree, taking turns on one machine."""
