"""Ask a service on this machine whether it is well. It imports little, as it runs every few seconds."""

from contextlib import closing
from http.client import HTTPConnection, HTTPException


def probe(listen: str, path: str) -> tuple[bool, str]:
    address = listen.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:")
    try:
        with closing(HTTPConnection(address, timeout=3)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status == 200, response.read().decode(errors="replace").strip()
    except (OSError, HTTPException):
        return False, f"No service answers at {address}."
