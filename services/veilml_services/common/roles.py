"""A service's role is the common name of its certificate, and one of its host names."""

STORE = "model-store"
KEY_HOLDER = "key-holder"
RUNNER = "protocol-runner"
GATEWAY = "gateway"
