"""Every call in the descriptors, the port that serves it, and a way to send it any bytes."""

import importlib
import pkgutil
from dataclasses import replace
from functools import cache

import grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

import veilml_protos
from tests.services import wire
from veilml_common.transport.channels import bearer
from veilml_common.transport.status import DETAILS_KEY, from_rpc_error
from veilml_core.errors import Reason
from veilml_services.common.roles import KEY_HOLDER, RUNNER, STORE

SECONDS = 30
MOST_MEGABYTES = 500
UNCLEAR = {Reason.INTERNAL, Reason.UNREACHABLE, Reason.TIMED_OUT}

METHODS = [
    method
    for module in pkgutil.iter_modules(veilml_protos.__path__)
    if module.name.endswith("_pb2")
    for service in importlib.import_module(
        f"veilml_protos.{module.name}"
    ).DESCRIPTOR.services_by_name.values()
    if service.name != "ShardService"  # only Ray's workers serve it, so tests/scale calls it
    for method in service.methods
]


def path_of(method):
    return f"/{method.containing_service.full_name}/{method.name}"


@cache
def ports(stack):
    """For each service's name: whether its port is public, and a channel for each role that can connect."""

    def as_roles(address, server, roles):
        return [wire.identity(stack, role).channel(address, server) for role in roles]

    peers = [
        replace(wire.identity(stack.leader, role), ca=stack.ca_file.read_bytes()) for role in (RUNNER, STORE)
    ]
    peer_port = stack.processes[RUNNER].environment["VEILML_PEER_LISTEN"]
    found = [
        (False, [peer.channel(peer_port, RUNNER) for peer in peers]),
        (True, [wire.public_channel(stack)]),
        (True, [wire.public_channel(stack, stack.runner_addresses[0])]),
        (False, as_roles(stack.internal_address, STORE, [RUNNER, KEY_HOLDER])),
        (False, as_roles(stack.key_holder_address, KEY_HOLDER, [RUNNER, STORE])),
    ]
    return {
        name: (public, channels)
        for public, channels in found
        for name in ProtoReflectionDescriptorDatabase(channels[0]).get_services()
    }


def send(channel, method, messages, credential=None):
    """The reason for the refusal, or None. Fails unless the answer is prompt and clear."""
    metadata = bearer(credential) if credential else ()
    try:
        list(channel.stream_stream(path_of(method))(iter(messages), metadata=metadata, timeout=SECONDS))
    except grpc.RpcError as error:
        reason, stated = from_rpc_error(error).reason, DETAILS_KEY in dict(error.trailing_metadata() or ())
        shown = f"{method.name}: {error.code()} {error.details()} for {[m[:200] for m in messages[:3]]}"
        assert reason not in UNCLEAR, shown
        assert stated or reason is Reason.TOO_LARGE, shown  # gRPC itself refuses a message over the limit
        return reason
    return None


def peak_megabytes(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1000


def check_memory(stack):
    for process in stack.processes.values():
        assert process.running
        assert peak_megabytes(process) < MOST_MEGABYTES, process.name
