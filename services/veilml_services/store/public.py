"""The store as clients call it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib.metadata import version

from grpc import ServicerContext as Call

from veilml_protos import model_store_pb2 as pb
from veilml_services.common.calls import address_of, credential_of
from veilml_services.common.logs import log
from veilml_services.runner.fairness import Places
from veilml_services.settings import StoreSettings
from veilml_services.store import audit, blobs, catalogue, grants, keys
from veilml_services.store.accounts import Accounts, authenticate
from veilml_services.store.checks import timestamp
from veilml_services.store.database import Database
from veilml_services.store.publishing import Publisher


def caller_of(database: Database, call: Call) -> str:
    """The account that is logged in."""
    credential = credential_of(call)
    with database.read() as connection:
        return authenticate(connection, credential).account


class ModelStore:
    def __init__(self, database: Database, settings: StoreSettings) -> None:
        self._database, self._settings = database, settings
        self._accounts = Accounts(database, settings)
        self._publisher = Publisher(database, settings)
        self._slow_calls = Places(max(2, settings.threads // 2), "Too many changes are under way.")

    @cached_property
    def _release(self) -> str:
        return version("veilml")

    def Describe(self, _request: pb.DescribeRequest, _call: Call) -> pb.DescribeResponse:
        settings = self._settings
        with self._database.read() as connection:
            key = keys.primary(connection)
        return pb.DescribeResponse(
            name=settings.deployment_name,
            release=self._release,
            runner_address=settings.runner_address,
            key=key,
            registration=pb.Registration.Value(f"REGISTRATION_{settings.registration.upper()}"),
            peers=[pb.Peer(name=name, address=address) for name, address in settings.peers.items()],
            time=timestamp(time.time()),
        )

    def Register(self, request: pb.RegisterRequest, call: Call) -> pb.RegisterResponse:
        credential = self._accounts.register(request, address_of(call))
        log.info("registered", account=credential.account)
        return pb.RegisterResponse(credential=credential)

    def Login(self, request: pb.LoginRequest, call: Call) -> pb.LoginResponse:
        return pb.LoginResponse(credential=self._accounts.login(request, address_of(call)))

    def Logout(self, _request: pb.LogoutRequest, call: Call) -> pb.LogoutResponse:
        self._accounts.logout(credential_of(call))
        return pb.LogoutResponse()

    def GetAccount(self, _request: pb.GetAccountRequest, call: Call) -> pb.GetAccountResponse:
        with self._database.read() as connection:
            account, expires_at = authenticate(connection, credential_of(call))
            return pb.GetAccountResponse(
                name=account,
                expire_time=timestamp(expires_at),
                versions=catalogue.count_versions(connection, account),
                max_versions=self._settings.quota_versions,
                stored_bytes=blobs.stored_bytes(connection, account),
                max_stored_bytes=self._settings.quota_bytes,
            )

    def ListModels(self, request: pb.ListModelsRequest, call: Call) -> pb.ListModelsResponse:
        caller = caller_of(self._database, call)
        with self._database.read() as connection:
            return catalogue.list_models(connection, caller, request)

    def GetModel(self, request: pb.GetModelRequest, call: Call) -> pb.GetModelResponse:
        caller = caller_of(self._database, call)
        with self._database.read() as connection:
            return catalogue.get_model(connection, caller, request)

    def PreparePublish(self, request: pb.PreparePublishRequest, call: Call) -> pb.PreparePublishResponse:
        return self._publisher.prepare(caller_of(self._database, call), request.name)

    def Publish(self, requests: Iterator[pb.PublishRequest], call: Call) -> pb.PublishResponse:
        with self._slow_call(call) as owner:
            return pb.PublishResponse(model=self._publisher.publish(owner, requests))

    def DeleteModel(self, request: pb.DeleteModelRequest, call: Call) -> pb.DeleteModelResponse:
        with self._slow_call(call) as owner:
            return catalogue.delete_model(self._database, owner, request)

    def GrantAccess(self, request: pb.GrantAccessRequest, call: Call) -> pb.GrantAccessResponse:
        with self._slow_call(call) as owner:
            return pb.GrantAccessResponse(grant=grants.grant(self._database, owner, request))

    def RevokeAccess(self, request: pb.RevokeAccessRequest, call: Call) -> pb.RevokeAccessResponse:
        with self._slow_call(call) as owner:
            return pb.RevokeAccessResponse(grant=grants.revoke(self._database, owner, request))

    def ListGrants(self, request: pb.ListGrantsRequest, call: Call) -> pb.ListGrantsResponse:
        owner = caller_of(self._database, call)
        with self._database.read() as connection:
            return grants.list_grants(connection, owner, request)

    def ListAuditEvents(self, request: pb.ListAuditEventsRequest, call: Call) -> pb.ListAuditEventsResponse:
        owner = caller_of(self._database, call)
        with self._database.read() as connection:
            return audit.list_events(connection, owner, request)

    @contextmanager
    def _slow_call(self, call: Call) -> Iterator[str]:
        """For calls that hold their thread while they wait, of which one account must not have all."""
        with self._slow_calls.hold(owner := caller_of(self._database, call)):
            yield owner
