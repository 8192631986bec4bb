"""One pipeline's processes: how they are resolved, started, traced, signalled and ended."""
