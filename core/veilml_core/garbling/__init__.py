"""Garbled circuits: three back ends for one gate interface, and circuits written against it."""
