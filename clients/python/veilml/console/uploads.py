"""Files from the browser, kept in a private folder so that a form with an error need not ask again."""

import io
import json
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from flask import request

from veilml.console.forms import FieldError, Form
from veilml.tables import Table, formats, open_table

MAX_UPLOAD_BYTES = 512 << 20
KEPT = 20
_XML = re.compile(r"<(?:[?!]|(?:\w+:)?PMML)")


@dataclass(frozen=True)
class Upload:
    path: Path
    received: datetime

    @property
    def id(self) -> str:
        return self.path.parent.name

    @property
    def name(self) -> str:
        return self.path.name

    def open(self) -> IO[bytes]:
        """Under the name that the person knows, which errors then use."""
        file = io.FileIO(self.path)
        file.name = self.name
        return io.BufferedReader(file)

    @property
    def is_model(self) -> bool:
        """Whether it is meant as a model and not as a table. Its content tells, whatever its name."""
        with self.open() as file:
            start = file.read(formats.START_BYTES)
        if formats.other_format(start) in (formats.PICKLE, formats.ONNX) or self.path.suffix == ".joblib":
            return True  # the reader of models explains what to do with these
        text = start.decode(json.detect_encoding(start), "ignore").strip()
        first_line, _, other_lines = text.partition("\n")
        is_json_lines = first_line.rstrip().endswith("}") and other_lines
        return bool(_XML.match(text) or (text.startswith("{") and not is_json_lines))

    @contextmanager
    def table(self, **options: Any) -> Iterator[Table]:
        with self.open() as file, open_table(file, **options) as table:
            yield table


class Uploads:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kept: dict[str, Upload] = {}

    def get(self, upload_id: str) -> Upload | None:
        return self._kept.get(upload_id)

    def take(self, form: Form, field: str) -> Upload:
        """The file just chosen, or else the one that the form carried last time."""
        if sent := request.files.get(field):
            name = re.sub(r"[/\\\0]", "_", sent.filename or "").strip(". ")
            short = name.encode(errors="replace")[-200:].decode(errors="ignore")
            upload = Upload(self._folder / secrets.token_hex(8) / (short or "upload"), datetime.now(UTC))
            upload.path.parent.mkdir(mode=0o700)
            upload.path.touch(mode=0o600)
            sent.save(upload.path)
            self._kept[upload.id], form.values[f"{field}_kept"] = upload, upload.id
            for old in list(self._kept)[:-KEPT]:
                shutil.rmtree(self._kept.pop(old).path.parent, ignore_errors=True)
        elif form.text("refused") == form.fingerprint:
            message = "The console holds only its copy from before, which was refused."
            raise FieldError(field, message, "If you have corrected the file, choose it again.")
        if kept := self.get(form.text(f"{field}_kept")):
            return kept
        raise FieldError(field, "Choose a file.")
