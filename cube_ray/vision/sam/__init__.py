"""SAM's automatic mask generator, rearranged for speed. docs/fast-sam.md derives it."""
