"""Write the Python stubs of veilml.v1, or with --check, fail if the committed ones are stale."""

import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

PROTOS = Path(__file__).parent
PACKAGE = PROTOS / "python" / "veilml_protos"


def generate() -> dict[str, str]:
    scripts = Path(sysconfig.get_path("scripts"))
    with tempfile.TemporaryDirectory() as out:
        plugins = [f"--plugin={scripts / name}" for name in ("protoc-gen-mypy", "protoc-gen-mypy_grpc")]
        outputs = [f"--python_out={out}", f"--grpc_python_out={out}"]
        outputs += [f"--mypy_out=quiet:{out}", f"--mypy_grpc_out=quiet,only_sync:{out}"]
        sources = sorted(str(path) for path in PROTOS.glob("veilml/v1/*.proto"))
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTOS}"]
        subprocess.run([*protoc, *plugins, *outputs, *sources], check=True)
        # `veilml` is the client's package, which the services must not import.
        return {
            path.name: path.read_text().replace("from veilml.v1 import", "from veilml_protos import")
            for path in Path(out).glob("veilml/v1/*")
        }


def main() -> None:
    fresh = generate()
    committed = {path.name: path.read_text() for path in PACKAGE.glob("*_pb2*")}
    stale = sorted(name for name in fresh | committed if fresh.get(name) != committed.get(name))
    if stale and "--check" in sys.argv:
        sys.exit(f"Stale stubs: {', '.join(stale)}. Run `make stubs`.")
    for name in stale:
        if name in fresh:
            (PACKAGE / name).write_text(fresh[name])
        else:
            (PACKAGE / name).unlink()


if __name__ == "__main__":
    main()
