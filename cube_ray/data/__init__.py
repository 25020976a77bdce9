"""Outside formats in, labelled arrays out."""
