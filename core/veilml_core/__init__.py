"""The cryptographic blocks and both protocols, free of I/O. Applications use `veilml` instead."""
