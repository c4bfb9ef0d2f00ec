"""A model's shape, to and from its message."""

from veilml_core.shape import Shape
from veilml_protos import shape_pb2


def shape_to_message(shape: Shape) -> shape_pb2.Shape:
    return shape_pb2.Shape(
        classes=shape.classes,
        width=shape.width,
        choices=shape.choices,
        numbers=shape.numbers,
        max_length=shape.max_length,
    )


def shape_from_message(message: shape_pb2.Shape) -> Shape:
    """Raises a VeilError for a shape that is out of range."""
    return Shape(
        message.classes, message.width, tuple(message.choices), tuple(message.numbers), message.max_length
    )
