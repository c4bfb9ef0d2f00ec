"""Oblivious transfer in layers: base OTs, two ways to extend them, and lookups on top."""
