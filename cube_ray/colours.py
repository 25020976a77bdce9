"""The colour names that raters chose from."""

# The column order of the published labels, and of every array of shares in this package.
COLOURS = (
    "red",
    "green",
    "blue",
    "yellow",
    "purple",
    "brown",
    "pink",
    "orange",
    "turquoise",
    "beige",
    "white",
    "black",
    "grey",
)
