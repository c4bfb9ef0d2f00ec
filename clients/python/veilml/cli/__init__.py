"""The `veilml` command. A module imports heavy packages only inside the command that needs them."""
