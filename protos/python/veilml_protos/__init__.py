"""Generated stubs of the veilml.v1 protos."""
