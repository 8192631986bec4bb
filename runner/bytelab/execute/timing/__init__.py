"""From a timed run to its samples: the timers, the workloads' records, and early cut-offs."""
