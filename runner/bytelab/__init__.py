"""The runner: plans experiments, probes the host and executes trials."""
