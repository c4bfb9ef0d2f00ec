"""The store as clients call it."""

import time
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import version

from veilml_protos import model_store_pb2 as pb
from veilml_services.common.callers import (
    AccountCaller,
    Caller,
    ForAccounts,
    ForAnyone,
    Scope,
)
from veilml_services.settings import StoreSettings
from veilml_services.store import audit, blobs, catalogue, grants, keys, spare_rows, usage
from veilml_services.store.account_calls import AccountCalls
from veilml_services.store.accounts.credentials import authenticate, principal_of
from veilml_services.store.checks import timestamp
from veilml_services.store.database import Database
from veilml_services.store.publishing import Publisher


class ModelStore(AccountCalls):
    def __init__(self, database: Database, settings: StoreSettings) -> None:
        super().__init__(database, settings)
        self._publisher = Publisher(database, settings)

    @cached_property
    def _release(self) -> str:
        return version("veilml")

    @ForAnyone()
    def Describe(self, _request: pb.DescribeRequest, _caller: Caller) -> pb.DescribeResponse:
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
            identity_provider=settings.oidc_issuer,
        )

    @ForAccounts(*Scope)
    def GetAccount(self, _request: pb.GetAccountRequest, caller: AccountCaller) -> pb.GetAccountResponse:
        has_password = self._has_password(caller)
        with self._database.read() as connection:
            expires_at = authenticate(connection, caller.credential).expires_at
            return pb.GetAccountResponse(
                name=caller.account,
                expire_time=timestamp(expires_at),
                versions=catalogue.count_versions(connection, caller.account),
                max_versions=self._settings.quota_versions,
                stored_bytes=blobs.stored_bytes(connection, caller.account),
                max_stored_bytes=self._settings.quota_bytes,
                has_password=has_password,
            )

    @ForAccounts(*Scope)
    def ListModels(self, request: pb.ListModelsRequest, caller: AccountCaller) -> pb.ListModelsResponse:
        with self._database.read() as connection:
            return catalogue.list_models(connection, caller.account, request)

    @ForAccounts(*Scope)
    def GetModel(self, request: pb.GetModelRequest, caller: AccountCaller) -> pb.GetModelResponse:
        with self._database.read() as connection:
            return catalogue.get_model(connection, caller.account, request)

    @ForAccounts(Scope.PUBLISH)
    def PreparePublish(
        self, request: pb.PreparePublishRequest, caller: AccountCaller
    ) -> pb.PreparePublishResponse:
        target = self._publisher.prepare(caller.account, request.name)
        target.owner_id = caller.principal.account_id
        return target

    @ForAccounts(Scope.PUBLISH)
    def Publish(self, requests: Iterator[pb.PublishRequest], caller: AccountCaller) -> pb.PublishResponse:
        with self._slow_calls.hold(caller.account):
            return pb.PublishResponse(
                model=self._publisher.publish(caller.account, self._while_valid(requests, caller))
            )

    @ForAccounts(Scope.PUBLISH)
    def UpdateModel(self, request: pb.UpdateModelRequest, caller: AccountCaller) -> pb.UpdateModelResponse:
        self._admit_quick_change(caller)
        return pb.UpdateModelResponse(model=catalogue.update_model(self._database, caller.account, request))

    @ForAccounts(Scope.PUBLISH)
    def DeleteModel(self, request: pb.DeleteModelRequest, caller: AccountCaller) -> pb.DeleteModelResponse:
        with self._slow_calls.hold(caller.account):
            return catalogue.delete_model(self._database, caller.account, request)

    @ForAccounts(Scope.GRANT)
    def GrantAccess(self, request: pb.GrantAccessRequest, caller: AccountCaller) -> pb.GrantAccessResponse:
        with self._slow_calls.hold(caller.account):
            return pb.GrantAccessResponse(grant=grants.grant(self._database, caller.account, request))

    @ForAccounts(Scope.GRANT)
    def RevokeAccess(self, request: pb.RevokeAccessRequest, caller: AccountCaller) -> pb.RevokeAccessResponse:
        with self._slow_calls.hold(caller.account):
            return pb.RevokeAccessResponse(grant=grants.revoke(self._database, caller.account, request))

    @ForAccounts(Scope.GRANT)
    def ListGrants(self, request: pb.ListGrantsRequest, caller: AccountCaller) -> pb.ListGrantsResponse:
        self._await_use(caller, request.page_token)
        with self._database.read() as connection:
            return grants.list_grants(connection, caller.account, request)

    @ForAccounts(Scope.GRANT)
    def ListAuditEvents(
        self, request: pb.ListAuditEventsRequest, caller: AccountCaller
    ) -> pb.ListAuditEventsResponse:
        if request.account:
            caller.principal.require(Scope.ACCOUNT)
        else:
            self._await_use(caller, request.page_token)
        with self._database.read() as connection:
            return audit.list_events(connection, caller.account, request)

    @ForAccounts(Scope.CLASSIFY, Scope.GRANT)
    def ListUsage(self, request: pb.ListUsageRequest, caller: AccountCaller) -> pb.ListUsageResponse:
        self._await_use(caller, request.page_token)
        with self._database.read() as connection:
            return usage.list_usage(connection, caller.principal, request)

    def _await_use(self, caller: AccountCaller, page_token: str) -> None:
        """Before a first page, let the runners report, so that it counts the rows served until now."""
        now = time.time()
        if not page_token and spare_rows.are_unreported(self._database, caller.account, now):
            with self._slow_calls.hold(caller.account):
                spare_rows.await_reports(self._database, caller.account, now)

    def _while_valid(
        self, requests: Iterator[pb.PublishRequest], caller: AccountCaller
    ) -> Iterator[pb.PublishRequest]:
        """An upload can outlast its credential, and even see its account's name pass to somebody else."""
        for request in requests:
            principal_of(self._database, caller.credential)
            yield request
        principal_of(self._database, caller.credential)
