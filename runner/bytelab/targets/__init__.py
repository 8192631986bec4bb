"""The places where trials run: the host, the build of a revision, a timed or a counted guest."""
