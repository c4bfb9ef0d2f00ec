"""What users and operators do while the surroundings fail."""

from functools import cache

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
