"""Clustering with a peered deployment's runner."""
