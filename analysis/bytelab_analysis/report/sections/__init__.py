"""The parts of a report. Each knows experiments by their declarations, never by their names."""
