"""The gateway: turns a browser's Connect calls into gRPC calls. It holds no secret of a model or a user."""
