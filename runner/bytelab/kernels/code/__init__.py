"""Compares the machine code of two kernels, so that nothing differs merely because it moved."""
