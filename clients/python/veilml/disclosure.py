"""Who learns what when a model is published, in words."""

from dataclasses import dataclass

from veilml.formatting import some
from veilml.schema import Schema

_OF_RANGES = "A range that you did not declare tells the order of magnitude of its column, or of its weight."


@dataclass(frozen=True)
class Disclosure:
    listed: list[str]  # to the cloud, and to every account unless the model is unlisted
    shape: list[str]  # also to the cloud, and to accounts with a grant
    sealed: list[str]  # also to holders of the token


def disclosure_of(schema: Schema, parameters: int) -> Disclosure:
    shape = schema.shape
    listed = [
        "The name and the description",
        f"Columns: {some(schema.columns)}",
        f"Classes: {some(schema.classes)}",
    ]
    sizes = (
        f"The table's shape: {shape.lines:,} lines of {shape.width} bits, about {parameters:,} parameters, "
        "and how many categories, bins or words each feature has"
    )
    _, *features = schema.describe()
    has_ranges = any(field.range for field in schema.inputs)
    return Disclosure(
        listed, [sizes], [f"The label's name: {schema.label}", *features, *[_OF_RANGES] * has_ranges]
    )
