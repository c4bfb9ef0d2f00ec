"""The protocol-runner, which keeps nothing durable."""
