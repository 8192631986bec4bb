"""Builds each revision in a tree of its own, keeps the trees, and checks that cells use them."""
