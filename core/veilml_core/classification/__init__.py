"""The classification protocol: shares of the scores, then the best of them, opened to the user."""
