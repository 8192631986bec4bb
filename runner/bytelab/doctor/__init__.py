"""What `bytelab doctor` checks."""
