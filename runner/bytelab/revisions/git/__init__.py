"""The user's git repository, which is only read, and the private clone that borrows from it."""
