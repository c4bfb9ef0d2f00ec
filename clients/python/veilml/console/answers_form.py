"""The form that makes a model of two classes answer by a threshold, or with risk bands."""

from veilml.console.forms import FieldError, Form, blame, typed_number
from veilml.model import Model


def _probability(text: str, field: str) -> float:
    if (probability := typed_number(text)) is None:
        raise FieldError(field, "Write a probability as 0.05 or 5%.")
    return probability


def answering(model: Model, form: Form) -> Model:
    """The model, changed to answer as the form says."""
    if (answer := form.text("answer")) not in ("threshold", "bands"):
        return model
    of = model.scored_classes[form.whole("of", 0, 1)]
    if answer == "threshold":
        with blame("threshold"):
            return model.threshold(_probability(form.text("threshold"), "threshold"), of=of)
    edges = [_probability(line, "edges") for line in form.lines("edges")]
    if (names := form.lines("names")) and len(names) != len(edges) + 1:
        raise FieldError("names", f"Give {len(edges) + 1} names: one more than there are edges.")
    with blame("edges"):
        return model.bands(edges, of=of, names=names or None)


def in_words(model: Model, form: Form) -> str:
    of = model.scored_classes[form.whole("of", 0, 1)]
    if form.text("answer") == "threshold":
        return f"It answers {of} where the probability of that is {form.text('threshold')} or more."
    if form.text("answer") == "bands":
        return f"It answers with a band of the probability of {of}, cut at {', '.join(form.lines('edges'))}."
    return ""
