"""Works out where each process's time went, from its watched calls and its samples."""
