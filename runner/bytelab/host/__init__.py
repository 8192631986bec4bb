"""What this machine is, read from /proc and /sys. Nothing here changes a setting."""
