"""What a user's machine knows of a model: its columns, and how a row becomes the protocol's integers."""

from veilml.schema.schema import Schema

__all__ = ["Schema"]
