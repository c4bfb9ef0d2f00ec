"""What users and operators do while the surroundings fail."""

from functools import cache
from pathlib import Path

import pandas as pd

import veilml
from veilml.doctor import examine

ROWS = pd.DataFrame({"ward": ["east", "west"] * 10, "state": ["ill", "well"] * 10})


@cache
def small_model():
    return veilml.train(ROWS, label="state")


def classifies(client, token):
    with client.classifier(token) as classifier:
        return list(classifier.predict(ROWS[:2])) == ["ill", "well"]


def findings(stack):
    return {finding.check: finding for finding in examine(stack.address, stack.ca_file)}


def fake_clock(offset_file):
    """The environment in which a process's wall clock is off by what the file says, such as "+660"."""
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    return {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(offset_file),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
