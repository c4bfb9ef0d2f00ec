"""The operator's list of origins, written as browsers write them."""

from pydantic import AnyHttpUrl, ValidationError

from veilml_core.errors import InputError

_HINT = "List each site in full, as in https://www.example.org,http://localhost:8000."
_USUAL_PORTS = {"http": 80, "https": 443}


def parse_origins(text: str) -> list[str]:
    if not (entries := text.replace(",", " ").split()):
        raise InputError("VEILML_ALLOWED_ORIGINS lists no origin.", _HINT)
    return [_origin(entry, number) for number, entry in enumerate(entries, 1)]


def _origin(entry: str, number: int) -> str:
    refusal = InputError(f"Allowed origin {number} is not SCHEME://HOST or SCHEME://HOST:PORT.", _HINT)
    try:
        url = AnyHttpUrl(entry)
    except ValidationError:
        raise refusal from None
    if "*" in entry or url.path != "/" or url.username or url.query or url.fragment:
        raise refusal
    port = "" if url.port == _USUAL_PORTS[url.scheme] else f":{url.port}"
    return f"{url.scheme}://{url.host}{port}"
