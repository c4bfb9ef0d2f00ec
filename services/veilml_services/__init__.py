"""The model-store, the key-holder and the protocol-runner."""
