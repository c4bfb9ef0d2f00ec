"""The store as a client of an OpenID Connect provider, by the device flow of RFC 8628.

Tokens pass only between the provider and the store, which accepts none from a caller. So no token that
another deployment has seen is of use here.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import requests
from authlib.integrations.base_client import OAuthError
from authlib.integrations.requests_client import OAuth2Session
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from veilml_core.errors import InputError, Reason, VeilError
from veilml_services.common.logs import log
from veilml_services.settings import StoreSettings
from veilml_services.store.accounts.records import identity_of

TIMEOUT_SECONDS = 5
_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_DEFAULT_INTERVAL = 5  # as the RFC says
_CLOCK_SKEW = 120
_ALGORITHMS = [
    "RS256",
    "RS384",
    "RS512",
    "PS256",
    "PS384",
    "PS512",
    "ES256",
    "ES384",
    "ES512",
    "EdDSA",
    "Ed25519",
]
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SETTINGS_HINT = "The operator must check the VEILML_OIDC settings against the provider's."


class Waiting(Enum):
    FOR_THE_PERSON = auto()
    TOO_OFTEN = auto()  # and the provider wants to be asked less often


@dataclass(frozen=True)
class DeviceAuthorization:
    device_code: str = field(repr=False)
    user_code: str
    url: str
    complete_url: str
    seconds: float
    interval: int


@dataclass(frozen=True)
class Person:
    identity: str
    suggested_name: str


class Provider:
    def __init__(self, settings: StoreSettings) -> None:
        self._settings, self._issuer, self._client_id = (
            settings,
            settings.oidc_issuer,
            settings.oidc_client_id,
        )
        if not _is_secure(self._issuer) or not self._client_id:
            message = (
                "Single sign-on needs VEILML_OIDC_ISSUER, as an https:// URL, and VEILML_OIDC_CLIENT_ID."
            )
            raise InputError(message, "See docs/accounts.md.")
        if settings.oidc_ca_file and not settings.oidc_ca_file.is_file():
            raise InputError(f"VEILML_OIDC_CA_FILE names {settings.oidc_ca_file}, which is no file.")

    def start(self) -> DeviceAuthorization:
        with self._session() as session:
            wish = {"scope": "openid profile email"}
            if session.client_secret:  # some providers want it here too; without a secret, `client` adds it
                wish["client_id"] = self._client_id
            client: Any = session.client_auth(session.token_endpoint_auth_method)
            response = session.post(self._endpoint("device_authorization_endpoint"), data=wish, auth=client)
            response.raise_for_status()
            answer = response.json()
            url, complete_url = answer["verification_uri"], answer.get("verification_uri_complete", "")
            if not _is_secure(url) or not _is_secure(complete_url or url):
                raise ValueError
            interval = max(1, int(answer.get("interval", _DEFAULT_INTERVAL)))
            return DeviceAuthorization(
                answer["device_code"],
                answer["user_code"],
                url,
                complete_url,
                float(answer["expires_in"]),
                interval,
            )

    def poll(self, device_code: str) -> Person | Waiting:
        with self._session() as session:
            try:
                tokens = session.fetch_token(
                    self._endpoint("token_endpoint"), grant_type=_DEVICE_GRANT, device_code=device_code
                )
            except OAuthError as refusal:
                return _interpret(refusal.error)
            claims = self._verified_claims(session, tokens["id_token"])
            return Person(identity_of(self._issuer, claims["sub"]), self._suggested_name(session, claims))

    def _verified_claims(self, session: OAuth2Session, id_token: str) -> dict[str, Any]:
        # Sign-ons are rare, so the keys are fetched for each, and a rotation needs no care.
        keys = KeySet.import_key_set(_get(session, self._endpoint("jwks_uri")))
        token = jwt.decode(id_token, keys, algorithms=_ALGORITHMS)
        expected: Any = {"iss": {"essential": True, "value": self._issuer}}
        CodeIDToken(token.claims, token.header, expected, {"client_id": self._client_id}).validate(
            leeway=_CLOCK_SKEW
        )
        return token.claims

    def _suggested_name(self, session: OAuth2Session, claims: dict[str, Any]) -> str:
        """It is only a suggestion: an account is found by its identity, never by a name."""
        claim = self._settings.oidc_name_claim
        if claim not in claims and "userinfo_endpoint" in self._metadata:
            response = session.get(self._endpoint("userinfo_endpoint"))
            claims = response.json() if response.ok else {}
        return str(claims.get(claim, "")).partition("@")[0]

    @cached_property
    def _metadata(self) -> dict[str, Any]:
        with self._session() as session:
            metadata = _get(session, f"{self._issuer.rstrip('/')}/.well-known/openid-configuration")
            if metadata["issuer"] != self._issuer:
                raise _misconfigured("The identity provider spells its issuer otherwise than this store.")
            if "device_authorization_endpoint" not in metadata:
                raise _misconfigured("The identity provider does not offer the device flow.")
            return metadata

    def _endpoint(self, name: str) -> str:
        if not _is_secure(url := self._metadata[name]):
            raise _misconfigured(f"The identity provider's {name} is not an https:// URL.")
        return url

    @contextmanager
    def _session(self) -> Iterator[OAuth2Session]:
        """One for each call, since it keeps the tokens. Its failures come out as VeilErrors."""
        secret, ca_file = self._settings.oidc_client_secret.get_secret_value(), self._settings.oidc_ca_file
        try:
            with OAuth2Session(self._client_id, secret or None, default_timeout=TIMEOUT_SECONDS) as session:
                if ca_file:  # the environment's bundle would override it
                    session.verify, session.trust_env = str(ca_file), False
                yield session
        except requests.exceptions.SSLError:
            raise _misconfigured("The identity provider's certificate is not trusted.") from None
        except (requests.ConnectionError, requests.Timeout):
            raise _no_answer() from None
        except requests.HTTPError as error:
            if error.response.status_code >= 500:
                raise _no_answer() from None
            raise _misconfigured(
                f"The identity provider refuses this store, with HTTP status {error.response.status_code}."
            ) from None
        except JoseError:
            raise _misconfigured("The identity provider's ID token is not valid for this store.") from None
        except (requests.RequestException, OAuthError, ValueError, KeyError, TypeError):
            raise _misconfigured("The identity provider's answer does not follow OpenID Connect.") from None


def _interpret(error: str | None) -> Waiting:
    match error:
        case "authorization_pending":
            return Waiting.FOR_THE_PERSON
        case "slow_down":
            return Waiting.TOO_OFTEN
        case "access_denied":
            raise VeilError(Reason.SIGN_ON_FAILED, "The sign-on was refused at the identity provider.")
        case "expired_token" | "invalid_grant":
            raise VeilError(Reason.SIGN_ON_FAILED, "The sign-on has expired, or is already used.")
    raise _misconfigured("The identity provider refuses this store's request for a token.")


def _get(session: OAuth2Session, url: str) -> Any:
    response = session.request("GET", url, withhold_token=True)
    response.raise_for_status()
    return response.json()


def _is_secure(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)


def _no_answer() -> VeilError:
    log.warning("identity provider does not answer")
    return VeilError(
        Reason.UNREACHABLE, "The identity provider does not answer.", "Try again, or tell the operator."
    )


def _misconfigured(problem: str) -> VeilError:
    log.error("single sign-on is misconfigured", problem=problem)
    return VeilError(Reason.SIGN_ON_FAILED, problem, _SETTINGS_HINT)
