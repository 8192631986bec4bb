"""One whole run on each of several Slurm nodes, and one report of them all."""
