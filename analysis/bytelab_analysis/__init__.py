"""The analysis: pure functions of a run directory. It measures nothing and reads no clock."""
