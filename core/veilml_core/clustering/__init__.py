"""k-means between two servers that hold additive shares of the rows."""
