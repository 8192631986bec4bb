"""Runs a command under the tracer (tools/tracer/), and decodes the events that it reports."""
