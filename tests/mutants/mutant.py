"""A small, deliberate break of the source, and the tests that must notice it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mutant:
    name: str
    path: str  # from the repository's root
    original: str  # must occur exactly once in the file
    broken: str
    tests: str  # a pytest node id, as narrow as will do
