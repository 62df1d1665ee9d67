"""Folders that we write: checked, atomic and versioned, and the cache made of them."""
