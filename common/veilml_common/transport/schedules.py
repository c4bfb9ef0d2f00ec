"""A stream's schedule, to and from its message."""

from veilml_core.classification.scoring import Plan
from veilml_core.classification.stream import Method, Schedule
from veilml_core.errors import Reason, VeilError
from veilml_protos import classification_pb2 as pb


def schedule_to_message(schedule: Schedule) -> pb.Schedule:
    product = pb.Schedule.Method.ValueType(schedule.method)
    return pb.Schedule(product=product, silent=schedule.silent, lanes=schedule.lanes, chunks=schedule.chunks)


def schedule_from_batch(plan: Plan, batch: pb.Batch) -> Schedule:
    """Raises a VeilError for a schedule that is missing or out of range."""
    message = batch.schedule
    if message.product not in [method.value for method in Method]:
        raise VeilError(Reason.UNSUPPORTED_VERSION, "The runner does not speak this client's kind of stream.")
    return Schedule(plan, batch.rows, Method(message.product), message.silent, message.lanes, message.chunks)
