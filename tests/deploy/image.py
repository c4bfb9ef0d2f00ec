"""The Dockerfile's build stage, run in a folder, and what its last stage says about running the image."""

import json
import os
import re
import shlex
import shutil
import sys

from tests.deploy.tools import DEPLOY, ROOT, run

_FOLDERS = re.compile(r"(?<![\w/])(?=/(opt/veilml|source|wheels)\b)")


class Image:
    def __init__(self, folder):
        self._root = folder / "root"
        text = re.sub(r"\\\n|^#.*", "", (DEPLOY / "Dockerfile").read_text(), flags=re.MULTILINE)
        build, self.last = (
            [tuple(line.split(None, 1)) for line in stage.splitlines()[1:] if line]
            for stage in text.split("FROM ")[1:]
        )
        self._base = folder / "base"
        run(sys.executable, "-m", "venv", self._base)  # Python and pip, as in the base image
        self._build(build, _context(folder / "context"))
        self._extra_steps = [step for step in build if "$EXTRA" in step[1]]
        final = dict(self.last)
        source, target = final["COPY"].removeprefix("--from=build ").split()
        assert source == target, "a virtual environment cannot be moved"
        self.python = f"{self._inside(target)}/bin/python"
        self.user = final["USER"]
        self.entrypoint = json.loads(final["ENTRYPOINT"])
        self.health_check = json.loads(final["HEALTHCHECK"].partition(" CMD ")[2])
        self.environment = dict(pair.split("=", 1) for pair in shlex.split(final["ENV"]))
        self.path = self._inside(self.environment.pop("PATH")).replace("$PATH", os.defpath)

    def add_extra(self, name):
        """Become the image that `--build-arg EXTRA=name` gives, by repeating the steps that use it."""
        self._build(self._extra_steps, EXTRA=name)

    def _inside(self, text):
        return _FOLDERS.sub(str(self._root), text)

    def _build(self, steps, context=None, **arguments):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        environment["PATH"] = f"{self._base}/bin:{os.defpath}"
        for instruction, argument in steps:
            if instruction == "WORKDIR":
                self._here = self._root / argument.lstrip("/")
                self._here.mkdir(parents=True)
            elif instruction == "ARG":
                environment.update([argument.split("=")])
            elif instruction == "COPY":
                source, target = argument.split()
                _copy(context / source, self._here / target / os.path.basename(source))
            else:
                assert instruction == "RUN"
                run("sh", "-c", self._inside(argument), cwd=self._here, env=environment | arguments)


def _context(folder):
    """What .dockerignore lets through. It shuts out everything, and then lists exceptions."""
    first, *rules = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert first == "*"
    ignored = [rule.removeprefix("**/") for rule in rules if not rule.startswith("!")]
    for name in (rule[1:] for rule in rules if rule.startswith("!")):
        _copy(ROOT / name, folder / name, ignored)
    return folder


def _copy(source, target, ignored=()):
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns(*ignored), dirs_exist_ok=True)
    else:
        shutil.copy(source, target)
