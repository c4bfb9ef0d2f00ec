"""Prints the package's dependencies as requirements, each pinned to its lower bound."""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for requirement in project["dependencies"]:
        assert ">=" in requirement, f"{requirement} states no lower bound"
        print(requirement.replace(">=", "=="))
