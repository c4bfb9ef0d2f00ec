"""Probabilities as people type them in an option."""

import click


def share(text: str) -> float:
    """0.05, or 5%."""
    text = text.strip()
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def parse_shares(ctx: click.Context, _: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else list(map(share, text.split(",")))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not like 0.05 or 5%, with commas between several.") from None
