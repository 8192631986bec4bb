"""What a gate or a bisection concluded, as its run records it, and the same in words."""
