"""Generated stubs of the veilml.v1 protos, and the gRPC conventions that both ends share."""
