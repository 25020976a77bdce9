"""Images in, arrays out: segments, views and embeddings."""
