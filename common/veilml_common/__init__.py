"""What services and clients share beyond the cryptography: transport, threads and the rules of a job."""
