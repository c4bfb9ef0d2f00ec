"""The key-holder: the cloud's Paillier keys, and re-blinding."""
