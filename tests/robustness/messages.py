"""Seeded bad messages for any call, made from its descriptor and from genuine messages."""

from collections import defaultdict

from google.protobuf import message_factory
from google.protobuf.descriptor import FieldDescriptor as Field

from veilml_protos.clustering_pb2 import JobTerms

_TEXTS = ["", " ", "\0", "a\0b", "'; --", "%", "\\", "../..", "\U0001f4a5" * 70, "\x1b[2J", "-1", "9" * 400]
_SIZES = [0, 1, 15, 16, 31, 32, 33, 512, 768, 4128]
_NUMBERS = [0, 1, 2, 3, 255, 65536, 2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1, 2**63, 2**64 - 1, -1, -(2**31)]
_REALS = [0.0, 1.0, -1.0, 0.5, 1e-320, 1e308, float("inf"), float("nan")]


def parse(method, data=b""):
    return message_factory.GetMessageClass(method.input_type).FromString(data)


class Messages:
    """Real values, kept by field name, take a message past the first checks."""

    def __init__(self, random):
        self._random, self._real = random, defaultdict(list)

    def learn(self, message=None, **values):
        for field, value in message.ListFields() if message else ():
            for one in value if field.is_repeated else [value]:
                if field.message_type and hasattr(one, "ListFields"):
                    self.learn(one)
                else:
                    self._real[field.name].append(one)
        for name, value in values.items():
            self._real[name].append(value)

    def conversation(self, method, genuine):
        """The messages of one bad call."""
        draw = self._random
        if genuine and draw.random() < 0.7:
            messages = list(genuine)
            place = draw.randrange(len(messages))
            messages[place] = self._change_field(parse(method, messages[place])).SerializeToString()
            if draw.random() < 0.5:
                return messages
            messages[place] = genuine[place]
        else:
            count = draw.randint(1, 3) if method.client_streaming else 1
            messages = [self._fill(parse(method)).SerializeToString() for _ in range(count)]
            if draw.random() < 0.7:
                return messages
        place = draw.randrange(len(messages))
        data, cut = messages[place], draw.randrange(len(messages[place]) + 1)
        flipped = data[:cut] + bytes(byte ^ 1 << draw.randrange(8) for byte in data[cut : cut + 1])
        instead = [[data[:cut]], [flipped + data[cut + 1 :]], [draw.randbytes(cut % 99)], [data, data], []]
        if draw.random() < 0.2:
            return draw.sample(messages, len(messages))
        return [*messages[:place], *draw.choice(instead), *messages[place + 1 :]]

    def huge(self, method, genuine):
        """For each field that can grow, a call in which it has."""
        first = genuine[0] if genuine else self._fill(parse(method), faults=0).SerializeToString()
        for path in _growing_fields(method.input_type):
            field = path[-1]
            if not field.is_repeated:
                data = _wrapped(field, b"a" * (1 << 20))
            elif field.is_packed:
                data = _wrapped(field, b"\2" * (15 << 20))
            else:
                data = _wrapped(field, b"") * (1 << 20)
            for outer in reversed(path[:-1]):
                data = _wrapped(outer, data)
            yield [first + data, *genuine[1:]]  # of two values for one field, the later counts

    def _change_field(self, message):
        if fields := message.DESCRIPTOR.fields:
            present = [field for field, _ in message.ListFields()]
            field = self._random.choice([*fields, *present * 3])
            if field.message_type and not field.is_repeated:
                self._change_field(getattr(message, field.name))
            elif (
                field.message_type and (parts := getattr(message, field.name)) and self._random.random() < 0.7
            ):
                self._change_field(self._random.choice(parts))
            else:
                message.ClearField(field.name)
                self._set(message, field, faults=1)
        return message

    def _fill(self, message, faults=0.25):
        for field in message.DESCRIPTOR.fields:
            if self._random.random() >= (0.5 if field.containing_oneof else faults / 2):
                self._set(message, field, faults)
        return message

    def _set(self, message, field, faults):
        if field.message_type and field.message_type.GetOptions().map_entry:
            return
        for _ in range(self._random.randrange(4) if field.is_repeated else 1):
            holder = getattr(message, field.name)
            if field.message_type:
                self._fill(holder.add() if field.is_repeated else holder, faults)
                continue
            for value in (self._value(field, faults), field.default_value):
                try:
                    holder.append(value) if field.is_repeated else setattr(message, field.name, value)
                    break
                except (TypeError, ValueError):  # it does not fit this field's type
                    continue

    def _value(self, field, faults):
        draw, real = self._random, self._real[field.name]
        if real and draw.random() >= faults:
            return draw.choice(real)
        if field.name == "terms" and real and draw.random() < 0.9:  # a message that travels as bytes
            return self._change_field(JobTerms.FromString(real[0])).SerializeToString()
        if field.type == Field.TYPE_BYTES:
            size = draw.choice([len(draw.choice(real))] * 10 + _SIZES if real else _SIZES)
            return draw.choice([draw.randbytes(size), bytes(size), b"\xff" * size])
        kinds = {Field.CPPTYPE_STRING: _TEXTS, Field.CPPTYPE_DOUBLE: _REALS, Field.CPPTYPE_BOOL: [True]}
        return draw.choice(kinds.get(field.cpp_type, _NUMBERS))


def _growing_fields(descriptor):
    for field in descriptor.fields:
        if field.is_repeated or field.cpp_type == Field.CPPTYPE_STRING:
            yield [field]
        elif field.message_type:
            yield from ([field, *path] for path in _growing_fields(field.message_type))


def _wrapped(field, data):
    return _varint(field.number << 3 | 2) + _varint(len(data)) + data


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
