"""The perf pass finds out what perf may do here, and records stacks and counters with it."""
