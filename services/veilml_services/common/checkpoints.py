"""Which of an attempt's checkpoints are worth keeping."""


def worth_keeping(step: int, newest: int) -> bool:
    """The last few, and ever sparser older ones.

    Servers save at different moments, so one may be many steps ahead. By this rule they still hold a
    common checkpoint, not much further back than the gap between them.
    """
    return newest - step < 4 * (step & -step)
