"""Users, runners and key-holders as the services see them: plain stubs, with no retries."""

import hashlib
import os
import secrets
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

from veilml.local.processes import as_variables
from veilml_common.transport.channels import bearer, open_channel
from veilml_common.transport.shapes import shape_from_message, shape_to_message
from veilml_common.transport.status import translated
from veilml_core import sealed_model
from veilml_core.errors import VeilError
from veilml_core.paillier import PrivateKey, PublicKey
from veilml_core.ring import ring
from veilml_core.sealed_schema import seal_schema
from veilml_core.shape import Shape
from veilml_protos import model_store_pb2 as pb
from veilml_protos.key_holder_pb2 import ReblindRequest
from veilml_protos.model_store_pb2_grpc import ModelStoreServiceStub
from veilml_protos.store_internal_pb2_grpc import StoreInternalServiceStub
from veilml_services.common.roles import KEY_HOLDER, RUNNER, STORE
from veilml_services.common.tls import Identity
from veilml_services.runner.access import Access
from veilml_services.runner.key_holder_client import KeyHolderClient
from veilml_services.store.database import Database

PASSWORD = "correct horse battery"
SMALL = Shape(classes=3, width=24, choices=(4, 200), numbers=(8,))


@contextmanager
def refused(reason):
    with pytest.raises(VeilError) as caught, translated():
        yield caught
    assert caught.value.reason is reason, str(caught.value)


@cache
def token_key(number=0):
    return PrivateKey.generate(2048, fast=True)


def public_channel(stack, address=None):
    return open_channel(address or stack.address, stack.ca_file.read_bytes())


def identity(stack, role):
    return Identity.load(stack.tls_dir / role, role)


def internal_store(stack, role=RUNNER):
    return StoreInternalServiceStub(identity(stack, role).channel(stack.internal_address, STORE))


def runner_access(stack):
    """The leases of one more runner."""
    return Access(internal_store(stack))


def key_holder(stack, role=RUNNER):
    return KeyHolderClient(identity(stack, role).channel(stack.key_holder_address, KEY_HOLDER))


def service_command(*arguments, process=None, **settings):
    """Run `veilml-service` with the settings of one of a stack's processes."""
    environment = (process.environment if process else os.environ) | as_variables(settings)
    command = [sys.executable, "-m", "veilml_services", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


@contextmanager
def database_of(stack):
    """A stack's database, as the operator's commands open it."""
    environment = stack.processes["model-store"].environment
    with closing(
        Database(environment["VEILML_DATABASE_URL"], environment.get("VEILML_DATABASE_PASSWORD", ""))
    ) as database:
        yield database


@dataclass
class Upload:
    header: pb.PublishHeader
    chunks: list
    table: np.ndarray

    def requests(self):
        yield pb.PublishRequest(header=self.header)
        yield from (pb.PublishRequest(ciphertexts=chunk) for chunk in self.chunks)


class Caller:
    """`caller.Login(name=...)` makes that call, and raises a VeilError if it fails."""

    def __init__(self, stack, name=None, secret=None):
        self.stack, self.name, self.secret = stack, name, secret
        self.stub = ModelStoreServiceStub(public_channel(stack))

    @classmethod
    def register(cls, stack, name=None, **fields):
        caller = cls(stack, name or f"user-{secrets.token_hex(4)}")
        caller.secret = caller.Register(name=caller.name, password=PASSWORD, **fields).credential.secret
        return caller

    def another_login(self):
        return Caller(self.stack, self.name, self.Login(name=self.name, password=PASSWORD).credential.secret)

    def with_key(self, *scopes, **fields):
        """The same account, calling with a new API key."""
        fields.setdefault("name", f"key-{secrets.token_hex(4)}")
        return Caller(self.stack, self.name, self.CreateKey(scopes=scopes, **fields).key.secret)

    @property
    def options(self):
        return {"metadata": bearer(self.secret) if self.secret else (), "timeout": 60, "wait_for_ready": True}

    def __getattr__(self, method):
        def call(requests=None, **fields):
            with translated():
                request = getattr(pb, f"{method}Request")(**fields) if requests is None else iter(requests)
                return getattr(self.stub, method)(request, **self.options)

        return call

    def seal(self, name="model", *, shape=SMALL, key=None, description="", schema=b"{}"):
        key, plan = key or token_key(), self.PreparePublish(name=name)
        schema = seal_schema(schema, key, plan.owner, plan.name, plan.version, shape)
        table = np.random.default_rng(plan.version).integers(
            1 << shape.width, size=(shape.lines, shape.columns)
        )
        digest = hashlib.sha256(schema).digest()
        context = sealed_model.ModelContext(
            plan.owner, plan.name, plan.version, key.public, digest, shape, plan.owner_id
        )
        seed, chunks = sealed_model.seal_model(
            table.astype(object), key, PublicKey.from_bytes(plan.key.modulus), context
        )
        header = pb.PublishHeader(
            name=plan.name,
            version=plan.version,
            description=description,
            schema=schema,
            shape=shape_to_message(shape),
            owner_key=key.public.to_bytes(),
            holder_key_id=plan.key.id,
            sealed_seed=seed,
        )
        return Upload(header, list(chunks), table)

    def filler(self, name, lines):
        """A large upload of numbers in range that encrypt nothing in particular."""
        upload, key = self.seal(name), token_key().public
        shape = Shape(classes=2, width=128, choices=(lines,))
        upload.header.shape.CopyFrom(shape_to_message(shape))
        count, one = sealed_model.ciphertext_count(shape, key), b"\1" * key.ciphertext_size
        upload.chunks = [one * min(2000, count - start) for start in range(0, count, 2000)]
        return upload

    def publish(self, name="model", **options):
        upload = self.seal(name, **options)
        self.Publish(upload.requests())
        return upload.table

    def reblind(self, owner, name="model", *, key=None, version=0):
        key_id = (key or token_key()).public.key_id
        request = ReblindRequest(
            credential=self.secret, owner=owner.name, name=name, owner_key_id=key_id, version=version
        )
        with key_holder(self.stack).reblind(request) as parts:
            return next(parts).header, [part.ciphertexts for part in parts]

    def model_id(self, owner, name="model", **options):
        return self.reblind(owner, name, **options)[0].model_id

    def table(self, owner, name="model", *, key=None, version=0):
        """The sum of this user's share and the runner's, which is the owner's table if all is well."""
        header, chunks = self.reblind(owner, name, key=key, version=version)
        shape = shape_from_message(header.shape)
        masked = sealed_model.open_table(key or token_key(), shape, chunks)
        difference = ring(shape.width).subtract(masked, sealed_model.session_mask(header.seed, shape))
        return difference.astype(np.int64) % (1 << shape.width)
