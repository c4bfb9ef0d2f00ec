"""Accounts, and the ways to prove one. The database holds only hashes of secrets."""
