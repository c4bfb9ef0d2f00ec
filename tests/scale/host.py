"""One organisation's deployment on its own PostgreSQL, until Ctrl-C: `host.py FOLDER NAME PEER`."""

import signal
import sys
from contextlib import suppress
from pathlib import Path

from tests.scale.network import ADDRESSES
from tests.servers import PostgreSQL
from veilml.local.processes import as_variables
from veilml.local.stack import LocalStack


def serve(folder, name, peer):
    here, there = ADDRESSES[name], ADDRESSES[peer]
    store = {"listen": f"{here}:7440", "deployment_name": name, "peers": f"{peer}={there}:7440"}
    runner = {"peer_listen": f"{here}:7444", "peer_runners": f"{peer}={there}:7444", "peer_ca_dir": folder}
    with PostgreSQL() as database, LocalStack(folder / name, redis=False) as stack:
        stack.processes["model-store"].environment |= as_variables(store | database.new_database())
        stack.processes["protocol-runner"].environment |= as_variables(runner)
        stack.start()
        (folder / f"{name}.ready").touch()
        stack.wait()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    with suppress(KeyboardInterrupt):
        serve(Path(sys.argv[1]), *sys.argv[2:])
