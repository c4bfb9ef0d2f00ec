"""Who is calling, and who may call what.

Each method of a servicer declares its policy with a decorator from here. The policy runs before the
request is read, and the method is handed the caller that it found. A method with no policy is closed.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeVar
from urllib.parse import unquote

import grpc

from veilml_core.errors import Reason, VeilError

Behaviour = TypeVar("Behaviour", bound=Callable[..., Any])


class Scope(StrEnum):
    """What a credential may do. A login has every scope, and an API key has those it was made with."""

    CLASSIFY = "classify"
    PUBLISH = "publish"
    GRANT = "grant"
    CLUSTER = "cluster"
    ACCOUNT = "account"  # the password, logins and keys; no API key has it


@dataclass(frozen=True, slots=True)
class Principal:
    """An account, as a valid credential proves it."""

    account: str
    account_id: str  # permanent: an account that later takes the same name has another
    scopes: frozenset[str]
    credential: str = field(repr=False)

    def require(self, *scopes: Scope) -> None:
        """Any one of the scopes is enough."""
        if not self.scopes.isdisjoint(scopes):
            return
        if Scope.ACCOUNT in scopes:
            raise VeilError(Reason.FORBIDDEN, "An API key may not do this.", "Run `veilml login NAME`.")
        message = f"This API key lacks the scope {' or '.join(scopes)}."
        raise VeilError(Reason.FORBIDDEN, message, "Make another with `veilml keys create`.")


Authenticate = Callable[[str], Principal]


class Caller:
    """Whoever is at the other end of a call."""

    def __init__(self, context: grpc.ServicerContext) -> None:
        self._context = context

    @property
    def address(self) -> str:
        """The network address, without the port."""
        _scheme, _, host_and_port = unquote(self._context.peer()).partition(":")
        return host_and_port.rpartition(":")[0].strip("[]")

    def is_active(self) -> bool:
        """Whether the caller still waits for the answer."""
        return self._context.is_active()


class AccountCaller(Caller):
    """A caller with a login or an API key."""

    def __init__(self, context: grpc.ServicerContext, principal: Principal) -> None:
        super().__init__(context)
        self.principal = principal
        self.account, self.credential = principal.account, principal.credential


class ServiceCaller(Caller):
    """A caller with a client certificate, which TLS has checked."""

    @property
    def certificates(self) -> Collection[bytes]:
        """In PEM."""
        presented: Any = self._context.auth_context().get("x509_pem_cert", ())
        return list(presented)


class Policy:
    """Admits nobody. The subclasses each admit somebody."""

    def __call__(self, behaviour: Behaviour) -> Behaviour:
        vars(behaviour)["policy"] = self
        return behaviour

    def admit(self, context: grpc.ServicerContext, authenticate: Authenticate | None) -> object:
        """What the method is handed beside its request."""
        raise VeilError(Reason.FORBIDDEN, "This call is open to nobody.", "")


class ForAnyone(Policy):
    """Hands the method a `Caller`."""

    def admit(self, context: grpc.ServicerContext, authenticate: Authenticate | None) -> Caller:
        return Caller(context)


class ForAccounts(Policy):
    """Admits a credential that has one of the scopes, and hands the method an `AccountCaller`."""

    def __init__(self, scope: Scope, *others: Scope) -> None:
        self._scopes = scope, *others

    def admit(self, context: grpc.ServicerContext, authenticate: Authenticate | None) -> object:
        if authenticate is None:
            return super().admit(context, authenticate)
        principal = authenticate(_bearer_credential(context))
        principal.require(*self._scopes)
        return AccountCaller(context, principal)


class ForService(Policy):
    """Admits a certificate of the role, and hands the method a `ServiceCaller`."""

    def __init__(self, role: str) -> None:
        self._role = role.encode()

    def admit(self, context: grpc.ServicerContext, authenticate: Authenticate | None) -> ServiceCaller:
        if self._role not in context.auth_context().get("x509_common_name", ()):
            raise VeilError(Reason.FORBIDDEN, "This certificate's role may not make this call.")
        return ServiceCaller(context)


class ForProbes(Policy):
    """For gRPC's own health and reflection servicers, which anyone may call. They expect gRPC's context."""

    def admit(self, context: grpc.ServicerContext, authenticate: Authenticate | None) -> object:
        return context


def policy_of(behaviour: Callable[..., Any]) -> Policy:
    return getattr(behaviour, "policy", Policy())


def _bearer_credential(context: grpc.ServicerContext) -> str:
    for key, value in context.invocation_metadata():
        if key == "authorization" and isinstance(value, str) and value[:7].lower() == "bearer ":
            return value[7:].strip()
    raise VeilError(Reason.NOT_LOGGED_IN, "This call needs a login.")
