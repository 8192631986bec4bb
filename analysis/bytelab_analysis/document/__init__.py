"""Content as blocks of plain text, and one writer for each medium."""
