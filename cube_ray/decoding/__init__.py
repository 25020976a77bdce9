"""Arrays in, weights and predictions out."""
