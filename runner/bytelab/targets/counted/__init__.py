"""Counts instructions in deterministic guests (docs/counting.md).

Nothing on the host may answer such a guest, since when it answered would show in the counts. So a
guest gets all its files and orders at boot, and only ever writes.
"""
