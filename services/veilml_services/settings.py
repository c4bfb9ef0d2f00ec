"""Every setting. The field `listen` is the variable VEILML_LISTEN, and so on."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from veilml_core.errors import InputError

PREFIX = "VEILML_"
_HOST_AND_PORT = r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):\d{1,5}"


def _parse_peers(text: str | dict[str, str]) -> dict[str, str]:
    """NAME=HOST:PORT,... as each name's address. A repeated name lists replicas, which commas then join."""
    if isinstance(text, dict):
        return text
    peers: dict[str, str] = {}
    for entry in filter(None, map(str.strip, text.split(","))):
        if not re.fullmatch(rf"[\w.-]+={_HOST_AND_PORT}", entry):
            raise ValueError("Give it as NAME=HOST:PORT, with commas between peers")
        name, _, address = entry.partition("=")
        peers[name] = f"{peers[name]},{address}" if name in peers else address
    return peers


def _parse_ports(text: str | range) -> range:
    """FIRST-LAST, or one port. Port 0 stands for any that is free."""
    if isinstance(text, range):
        return text
    ends = [int(end) for end in text.split("-")] if re.fullmatch(r" *\d+ *(- *\d+ *)?", text) else []
    if not ends or not ends[0] <= ends[-1] < 1 << 16:
        raise ValueError("Give it as FIRST-LAST, such as 7450-7457")
    return range(ends[0], ends[-1] + 1)


PeerList = Annotated[dict[str, str], NoDecode, BeforeValidator(_parse_peers)]
Address = Annotated[str, Field(pattern=f"^{_HOST_AND_PORT}$")]
Addresses = Annotated[str, Field(pattern=f"^{_HOST_AND_PORT}(,{_HOST_AND_PORT})*$")]
AnyCase = BeforeValidator(lambda text: text.strip().lower())


class ServiceSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, defer_build=True)

    tls_dir: Path = Path("tls")
    metrics_listen: Address = "127.0.0.1:9464"
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = "info"
    threads: PositiveInt = 64
    max_calls: PositiveInt = 1024
    stall_seconds: PositiveFloat = 60
    max_call_seconds: PositiveFloat = 6 * 3600
    connection_age_seconds: Annotated[float, Field(gt=0, le=1e6)] = 300
    drain_seconds: Annotated[float, Field(ge=0)] = 0
    shutdown_seconds: PositiveFloat = 20

    @classmethod
    def secret_names(cls) -> list[str]:
        """The settings that can also be read from the file that VEILML_<NAME>_FILE names."""
        return [name for name, field in cls.model_fields.items() if field.annotation is SecretStr]

    @classmethod
    def load(cls) -> Self:
        files = {name: os.environ.get(f"{PREFIX}{name.upper()}_FILE") for name in cls.secret_names()}
        secrets = {name: Path(file).read_text().strip() for name, file in files.items() if file}
        try:
            return cls(**secrets)  # type: ignore[arg-type]
        except ValidationError as error:
            problem = error.errors()[0]
            text = "Give it as HOST:PORT" if "pattern" in problem["type"] else problem["msg"]
            text = text.removeprefix("Value error, ")
            name = f"{PREFIX}{str(problem['loc'][0]).upper()}"
            raise InputError(f"{name} is not valid. {text}.", "See docs/settings.md.") from None


class StoreSettings(ServiceSettings):
    listen: Address = "127.0.0.1:7440"
    internal_listen: Address = "127.0.0.1:7441"
    runner_address: Addresses = "127.0.0.1:7443"
    deployment_name: str = "veilml"
    peers: PeerList = {}
    database_url: SecretStr = SecretStr("sqlite:///veilml.db")
    database_password: SecretStr = SecretStr("")
    database_connections: PositiveInt = 10
    migrate: bool = True
    registration: Annotated[Literal["open", "invited", "closed"], AnyCase] = "open"
    login_seconds: PositiveFloat = 30 * 24 * 3600
    login_attempts: PositiveInt = 10
    login_retry_seconds: PositiveFloat = 30
    registrations_per_hour: PositiveInt = 2000
    password_hashers: PositiveInt = 2
    oidc_issuer: str = ""
    oidc_client_id: str = ""
    oidc_client_secret: SecretStr = SecretStr("")
    oidc_ca_file: Path | None = None
    oidc_name_claim: str = "preferred_username"
    oidc_creates_accounts: bool = False
    oidc_login_seconds: PositiveFloat = 12 * 3600
    quota_versions: PositiveInt = 1000
    quota_bytes: PositiveInt = 2 << 30
    quota_jobs: PositiveInt = 100
    job_days: PositiveFloat = 30
    peer_seconds: PositiveFloat = 600
    audit_days: PositiveFloat = 400


class KeyHolderSettings(ServiceSettings):
    listen: Address = "127.0.0.1:7442"
    store_address: Addresses = "127.0.0.1:7441"
    key_file: Path = Path("keys.json")


class WorkerSettings(ServiceSettings):
    """Read on each Ray node. The TLS folder and the store's address default to the runner's."""

    store_address: Addresses | None = None
    worker_host: Annotated[str, Field(pattern=r"^[\w.:-]*$")] = ""
    worker_bind: Annotated[str, Field(pattern=r"^[\w.:-]*$")] = ""
    worker_ports: Annotated[range, NoDecode, PlainValidator(_parse_ports)] = range(1)


class RunnerSettings(ServiceSettings):
    listen: Address = "127.0.0.1:7443"
    store_address: Addresses = "127.0.0.1:7441"
    key_holder_address: Addresses = "127.0.0.1:7442"
    redis_url: SecretStr = SecretStr("")
    redis_password: SecretStr = SecretStr("")
    redis_sentinel_password: SecretStr = SecretStr("")
    redis_server_name: str = ""
    redis_ca_file: Path | None = None
    redis_timeout_seconds: PositiveFloat = 2
    peer_listen: Address = "127.0.0.1:7444"
    peer_runners: PeerList = {}
    peer_ca_dir: Path = Path("peers")
    max_jobs: PositiveInt = 2
    ray_address: str = ""
    ray_workers: PositiveInt | None = None
    session_seconds: PositiveInt = 900
    max_streams: PositiveInt = 8
    session_memory_bytes: PositiveInt = 128 << 20


class GatewaySettings(ServiceSettings):
    listen: Address = "127.0.0.1:7445"
    allowed_origins: str = ""
    store_address: Addresses = "127.0.0.1:7440"
    protocol_runner_address: Addresses = "127.0.0.1:7443"
    https: bool = True
    public_tls_dir: Path | None = None
