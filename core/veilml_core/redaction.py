"""The last line of defence for errors, which may quote whatever a user passed by mistake."""

import re

HIDDEN = "[hidden]"

_SECRETS = re.compile(
    r"""
      -----BEGIN\ [A-Z\ ]{0,20}PRIVATE\ KEY-----[^-]*+   # in PEM
    | veilml_key_[\w-]++                                 # an API key
    | (?<=[pqr]":\ ")[0-9a-f]{8,}+                       # a token's number, even if it was cut short
    | [0-9a-f]{48,}+                                     # any key in hexadecimal; ids have 32 digits
    | (?<=://)[^/\s:@]{0,100}+:[^/\s@]{1,1000}+(?=@)     # a URL's user and password
    """,
    re.VERBOSE,
)
_PRIME = re.compile(r"[0-9a-f]{256}")


def redact(text: str) -> str:
    return _SECRETS.sub(HIDDEN, text)


def holds_private_key(text: str) -> bool:
    """Whether the text has a prime of a token, or of the key-holder's key file, in it."""
    return _PRIME.search(text) is not None
