"""What runs in the guest, from the host's own files. Standard library only."""
