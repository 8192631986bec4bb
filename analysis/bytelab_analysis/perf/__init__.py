"""perf's text formats, and the files of RUN/profiles. Standard library only: guests use it too."""
