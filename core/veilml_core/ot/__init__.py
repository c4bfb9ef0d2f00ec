"""Oblivious transfer in layers: base OTs, their extension, and lookups and products on top."""
