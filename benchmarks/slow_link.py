"""A proxy on loopback that stands in for a link of 40 ms and 100 Mbit/s."""

import asyncio
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

ONE_WAY_SECONDS = 0.020
BYTES_PER_SECOND = 100e6 / 8
_PIECE = 1 << 15
_QUEUED_PIECES = 32  # about two round trips' worth, as in a router


async def _carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    now, queue = asyncio.get_running_loop().time, asyncio.Queue[tuple[float, bytes]]()

    async def deliver() -> None:
        while (piece := await queue.get())[1]:
            await asyncio.sleep(piece[0] - now())
            writer.write(piece[1])
        writer.close()

    delivery, free_at = asyncio.create_task(deliver()), 0.0
    with suppress(ConnectionError):
        while data := await reader.read(_PIECE):
            free_at = max(free_at, now()) + len(data) / BYTES_PER_SECOND
            queue.put_nowait((free_at + ONE_WAY_SECONDS, data))
            await asyncio.sleep(free_at - now() - _QUEUED_PIECES * _PIECE / BYTES_PER_SECOND)
    queue.put_nowait((0, b""))
    await delivery


async def _serve(target_port: int) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError), closing(writer):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target_port)
            await asyncio.gather(_carry(reader, far_writer), _carry(far_reader, writer))

    server = await asyncio.start_server(connect, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)  # it ends with its parent


@contextmanager
def slow_link(address: str) -> Iterator[str]:
    """An address that leads to a loopback one, slowly."""
    command = [sys.executable, "-m", __name__, address.rpartition(":")[2]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as proxy:
        assert proxy.stdout
        yield f"127.0.0.1:{int(proxy.stdout.readline())}"
        proxy.kill()


@contextmanager
def slow_peer_link() -> Iterator[dict[str, str]]:
    """The options that make a peer's two parties talk over such a link."""
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = [first.getsockname()[1], second.getsockname()[1]]
    with slow_link(f":{ports[0]}") as to_first, slow_link(f":{ports[1]}") as to_second:
        via = [address.rpartition(":")[2] for address in (to_first, to_second)]
        yield {"ports": ",".join(map(str, ports)), "via": ",".join(via)}


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1])))
