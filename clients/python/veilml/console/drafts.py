"""A model that waits for its owner's review."""

import secrets
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

from veilml import publishing
from veilml.model import Model


@dataclass(frozen=True, repr=False)
class Draft:
    """`source` names what it was made from, and `edit_url` leads back there. Its `key` never changes."""

    source: str
    model: Model
    preview: publishing.Preview
    edit_url: str
    notes: list[str] = field(default_factory=list)
    key: str = field(default_factory=lambda: secrets.token_hex(8))
    without_bands: Model | None = None  # the model before a threshold or bands were chosen in the console
    answers: str = ""  # that choice in words

    @property
    def plain_model(self) -> Model:
        return self.without_bands or self.model

    @property
    def may_have_bands(self) -> bool:
        return len(self.plain_model.scored_classes) == 2 and self.plain_model.calibration is not None


def draft_of(source: str, make: Callable[[], Model], edit_url: str) -> Draft:
    """The SDK's warnings about the model become the draft's notes."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        model = make()
    notes = [str(warning.message) for warning in caught or ()]
    return Draft(source, model, publishing.preview(model), edit_url, notes)
