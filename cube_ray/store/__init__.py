"""Finished work, each piece named by a hash of what determines it. See docs/store.md."""
