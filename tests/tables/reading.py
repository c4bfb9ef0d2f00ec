import io

import numpy as np

from veilml.tables import open_table


def table_of(content, **options):
    return open_table(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)


def texts(table, name, size=1000):
    return [text for batch in table.batches(size) for text in batch.texts(name)]


def numbers(table, *names):
    """Rows of numbers, with None where missing."""
    matrix = np.vstack([batch.matrix(names) for batch in table.batches(1000)])
    return np.where(np.isnan(matrix), None, matrix).tolist()
