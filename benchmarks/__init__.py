"""Times veilml through its services, beside its rivals. `make bench` runs it."""
