"""k-means on rows that are pooled, as shares, at two servers."""
