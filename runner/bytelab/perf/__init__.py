"""The perf pass: what perf may do here, and recording stacks and counters with it."""
