"""The model-store: accounts, the catalogue and grants, in SQL."""
