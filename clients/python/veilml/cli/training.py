"""train and evaluate."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from veilml.cli import files, options, output
from veilml.cli.shares import share
from veilml.formatting import some
from veilml_core.errors import Reason, VeilError

if TYPE_CHECKING:
    from veilml.client import Client
    from veilml.evaluation import Evaluation
    from veilml.model.model import Model
    from veilml.training import TrainingData

MATRIX_CLASSES = 12  # a wider confusion matrix fits no terminal
SHOWN_CONFUSIONS = 8
KIND_NAMES = {"number": "Numbers", "category": "Categories", "date": "Dates", "text": "Text"}


def _parse_priors(ctx: click.Context, _: click.Parameter, texts: tuple[str, ...]) -> Any:
    """Named shares, or bare ones in the classes' sorted order. A class's name may hold a comma."""
    text = ",".join(texts)
    try:
        if "=" not in text:
            return text if text in ("", "equal", "uniform") else list(map(share, text.split(",")))
        *parts, rest = re.split(r"=([^,=]*)(?:,|$)", text)
        if not rest:
            return dict(zip(parts[::2], map(share, parts[1::2]), strict=True))
    except ValueError:
        pass
    raise click.BadParameter(f"{text!r} is not like spam=0.1,ham=0.9, or equal.")


def training_options(command: Callable[..., None]) -> Callable[..., None]:
    def repeatable(flag: str, text: str, metavar: str = "COL") -> Any:
        return click.option(flag, multiple=True, metavar=metavar, help=f"{text} Repeatable.")

    decorators = [
        click.argument("table"),
        click.option("--label", required=True, metavar="COL", help="The column to predict."),
        click.option(
            "--kind",
            type=click.Choice(["naive-bayes", "logistic"], case_sensitive=False),
            help="Naive Bayes, which is the default, or logistic regression.",
        ),
        click.option(
            "--priors",
            "--prior",
            multiple=True,
            callback=_parse_priors,
            metavar="CLASS=SHARE,...",
            help="How common each class is where the model is used, or equal. By default, as in TABLE.",
        ),
        repeatable("--ignore", "Leave this column out."),
        repeatable("--categorical", "Take this column's numbers as categories."),
        repeatable("--text", "Count the words of this column, as a spam filter does."),
        click.option("--max-words", type=click.IntRange(1), metavar="N", help="Keep the N commonest words."),
        click.option(
            "--min-word-rows",
            type=click.IntRange(1),
            metavar="N",
            help="Leave out words found in fewer rows. By default 3, or 1 in a table of under 200 rows.",
        ),
        repeatable("--as-category", "A spelling of missing, such as NA, that is a category here.", "VALUE"),
        files.range_option,
        files.table_options,
    ]
    for decorate in reversed(decorators):
        command = decorate(command)
    return command


def _read(table: str, reading: dict[str, Any], training: dict[str, Any]) -> "TrainingData":
    with output.working("Reading the table"):
        from veilml.training import read_training_data

        data = read_training_data(table, **{k: v for k, v in training.items() if v}, **reading)
    for note in data.notes:
        output.note(note)
    return data


@click.command()
@click.option(
    "-o", "--output", "path", metavar="FILE", help="The model file. By default, TABLE's name with .json."
)
@training_options
@options.json_option
def train(table: str, path: str | None, reading: dict[str, Any], as_json: bool, **training: Any) -> None:
    """Fit a model to TABLE, which is CSV, xlsx, Parquet or - for standard input.

    Columns of numbers or dates count as numbers, and the others as categories. Nothing leaves this machine.
    """
    path = path or f"{'model' if table == '-' else Path(table).stem}.json"
    files.check_replaceable(path, table)
    data = _read(table, reading, training)
    with output.working("Training"):
        model = data.fit()
    model.save(path)
    if as_json:
        facts = {"model": path, "rows": len(data), "label": model.label, "classes": model.labels}
        output.print_json(facts | {"columns": data.kinds, "words": _vocabulary_size(model)})
        return
    classes = output.count(len(model.classes), "class", "classes")
    output.done(f"Wrote {path}: {classes} of {model.label}, from {output.count(len(data), 'row')}.")
    columns = {title: [c for c, k in data.kinds.items() if k == kind] for kind, title in KIND_NAMES.items()}
    output.fields((title, some(names)) for title, names in columns.items() if names)
    output.note(f"Next: veilml publish {path}")


def _vocabulary_size(model: "Model") -> int:
    return sum(feature.words for feature in model.features)


@click.command()
@click.option("--folds", type=click.IntRange(2), default=10, show_default=True, metavar="N", help="How many.")
@click.option("--local", is_flag=True, help="Use a temporary local stack, even when logged in to a server.")
@training_options
@options.server_options()
@options.json_option
def evaluate(
    table: str, folds: int, local: bool, reading: dict[str, Any], as_json: bool, **training: Any
) -> None:
    """Cross-validate a model of TABLE: its accuracy in the clear, beside that through the services.

    Each fold's model is published under your login and then deleted. Without a login, it starts a
    temporary local stack.
    """
    data = _read(table, reading, training)

    from veilml import evaluation

    with ExitStack() as held:
        client = None if local else _configured_client(held)
        output.note(f"Using {client.connection.address if client else 'a temporary local stack'}.")
        progress = held.enter_context(output.progress("Evaluating", "folds"))
        result = evaluation.evaluate(data, folds=folds, client=client, progress=progress)
    if as_json:
        output.print_json(result)
    else:
        _show(result)


def _configured_client(held: ExitStack) -> "Client | None":
    target = options.target()
    asked_for = options.chosen("server") or options.chosen("account")
    if not (asked_for or target.credential):
        return None
    client = held.enter_context(options.logged_in())
    try:
        client.connection.describe()
    except VeilError as error:
        if asked_for or not target.state or error.reason is not Reason.UNREACHABLE:
            error.hint += " With --local, this command needs no server."
            raise
        return None  # the stack of `veilml up` is not running, and any local one will do
    return client


def _show(result: "Evaluation") -> None:
    classes = output.count(len(result.classes), "class", "classes")
    output.heading(f"{result.folds}-fold cross-validation: {result.rows:,} rows, {classes}")
    cost = f"{output.duration(result.encrypted_seconds)} and {output.size(result.encrypted_bytes)}"
    output.fields(
        [
            ("Plain accuracy", f"{result.plain_accuracy:.4f}"),
            ("Encrypted accuracy", f"{result.encrypted_accuracy:.4f}"),
            (
                "Disagreements",
                f"{result.disagreements:,} with the float model, "
                f"{result.integer_disagreements:,} with the integer model",
            ),
            ("Encrypted work", f"{cost}, with {result.folds} sessions"),
        ]
    )
    names = list(map(str, result.classes))
    output.heading("Each class, by the encrypted labels", spaced=True)
    by_class = [
        [name, sum(counts), *("-" if rate is None else f"{rate:.4f}" for rate in rates)]
        for name, counts, *rates in zip(names, result.confusion, result.precision, result.recall, strict=True)
    ]
    output.table(["Class", "Rows", "Precision", "Recall"], by_class, numeric=[1, 2, 3])
    if len(names) <= MATRIX_CLASSES:
        output.heading("True class (down) by encrypted label (across)", spaced=True)
        rows = [[name, *counts] for name, counts in zip(names, result.confusion, strict=True)]
        output.table(["", *names], rows, numeric=range(1, len(names) + 1))
        return
    mistakes = Counter(
        {
            (names[true], names[given]): count
            for true, counts in enumerate(result.confusion)
            for given, count in enumerate(counts)
            if count and true != given
        }
    )
    if mistakes:
        output.heading("The commonest mistakes (--json has the whole confusion matrix)", spaced=True)
        commonest = [[*pair, count] for pair, count in mistakes.most_common(SHOWN_CONFUSIONS)]
        output.table(["True class", "Encrypted label", "Rows"], commonest, numeric=[2])
