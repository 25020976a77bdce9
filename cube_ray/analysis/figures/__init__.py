"""Drawing only: every number in a figure comes from a table."""
