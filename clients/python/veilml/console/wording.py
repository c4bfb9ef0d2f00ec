"""The SDK's advice names commands and flags. Here it names pages and fields."""

import re

from veilml_core.errors import Reason, VeilError

_HINTS = {
    Reason.NOT_LOGGED_IN: "Log in again.",
    Reason.LOGIN_EXPIRED: "Log in again.",
    Reason.ACCOUNT_EXISTS: "Choose another name, or log in.",
    Reason.ACCOUNT_NOT_FOUND: "Check the name; its owner must register first.",
    Reason.SIGN_ON_FAILED: "Start again.",
    Reason.KEY_EXISTS: "Choose another name, or revoke that key.",
    Reason.CREDENTIAL_NOT_FOUND: "Reload the page.",
    Reason.MODEL_NOT_FOUND: "The catalogue lists the models of this stack.",
    Reason.NOT_GRANTED: "Ask the owner for a grant.",
    Reason.BUDGET_SPENT: "Ask the owner for more rows.",
    Reason.JOB_NOT_FOUND: "The Clustering page lists your jobs.",
    Reason.JOB_STATE: "Reload the page to see where the job stands.",
    Reason.WRONG_RECEIPT: "Download it where you joined, and open it on the Clustering page here.",
    Reason.ROWS_DIFFER: "Give the table that you joined with. “Assign new rows” takes any other.",
    Reason.UNREACHABLE: "Check that the stack is running; “veilml doctor” in a terminal finds the cause.",
}
_CONTROLS = {
    '--unknown missing, or unknown="missing"': "tick “Treat categories that the model lacks as unknown”",
    "with `veilml login --sso NAME`": "under “Account name”",
    "pass --no-header": "tick “No header row”",
    "pass --as-category NA": "enter it under “Values that are not missing”",
    "--decimal . or --decimal ,": "“Decimal mark”",
    "--encoding cp1252": "cp1252 (under “Encoding”)",
    "run `veilml train`": "upload the table itself",
    "pass --separator space": "choose “Space” under “Separator”",
    "pass --date-order dmy or mdy": "choose the “Order in dates”",
    "--fractional, or fractional=True": "“Counts may be fractions”",
    "--min-word-rows": "“Fewest rows for a word”",
    "--priors": "“Priors”",
    "--check": "“Example rows”",
    "fractional=True": "“Counts may be fractions”",
    "density_floor=0": "a “Density floor” of 0",
    "density_floor": "“Density floor”",
    "min_cluster_size": "“Smallest cluster”",
    "min_count": "“Fewest values”",
    "n_init": "“Runs”",
    "use standardize, z-scores or weights": "use “Standardize”, “Z-scores” or “Weight”",
    "(fill=, or --fill)": "(under “If missing”)",
    "`veilml cluster result --save FILE`": "“Save the result”, on a result's page,",
    "max_count": "“Highest count”",
    "with ids= or --id": "under “Column of row ids”",
    "--no-header": "“No header row”",
    "--names": "“Column names”",
    "--separator": "“Separator”",
    "--decimal": "“Decimal mark”",
    "--encoding": "“Encoding”",
    "--sheet": "“Sheet”",
    "--label": "“Column to predict”",
    "--ignore": "“Leave out”",
    "--categorical": "“Categories”",
    "--text": "“Text”",
    "--max-words": "“Most words”",
    "--range": "“Ranges”",
}
_CONTROL = re.compile(rf"(?<![\w'\"-])({'|'.join(map(re.escape, _CONTROLS))})(?![\w'-])")
_OF_READING = re.compile("--(no-header|names|separator|decimal|date-order|encoding|sheet)")


def reworded(text: str) -> str:
    return _CONTROL.sub(lambda match: _CONTROLS[match[0]], text)


def hint(error: VeilError) -> str:
    text = reworded(error.hint)
    return _HINTS.get(error.reason, text) if "`" in text else text


def is_about_reading(error: VeilError | None) -> bool:
    return bool(error and _OF_READING.search(error.hint))
