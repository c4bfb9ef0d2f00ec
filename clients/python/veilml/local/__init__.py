"""Deployments that run as processes on this machine, for trials and tests."""
