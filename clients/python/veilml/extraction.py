"""How few rows could let a cheating user copy a model. Every estimate here errs low."""

BITS_PER_PARAMETER = 10  # enough for a copy that gives the same labels


def coarse_count(parameters: int) -> int:
    """Rounded down to one digit, since the cloud sees it and the exact count depends on model values."""
    unit = 10 ** (len(str(parameters)) - 1)
    return parameters // unit * unit


def guessed_parameters(lines: int, classes: int, width: int) -> int:
    """For a version that states none. Those of 64 bits or more spent up to five lines on a parameter."""
    return -(-lines // (5 if width >= 64 else 2)) * (classes - 1)


def extraction_rows(parameters: int, classes: int) -> int:
    """A row's answer is one of `classes`, so it yields at most log2 of that many bits, rounded up."""
    return parameters * BITS_PER_PARAMETER // (classes - 1).bit_length() if classes > 1 else 0
