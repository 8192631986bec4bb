"""The regression gate: two builds of the workloads, interleaved on one machine."""
