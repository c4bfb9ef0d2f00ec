"""Clustering jobs: their terms, shares, leases and results."""
