"""The keys of the encrypted tables that this process has handed out.

A key's secret and its count of rows live here and nowhere else. So another runner cannot answer for it,
and no restart or rollback of Redis can give it its rows again: a key that is missing is retired.
"""

import os
import threading
from collections import OrderedDict

from veilml_core.classification.sparse import TableKey
from veilml_core.errors import Reason, VeilError

MOST_KEYS = 50_000  # of about 500 bytes each
_ID_SIZE = 16


class TableKeys:
    """One key for each session, the longest unused making way for new ones."""

    def __init__(self) -> None:
        self._keys: OrderedDict[bytes, tuple[bytes, TableKey]] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, session_id: bytes, key: TableKey) -> bytes:
        """Replace the session's key, and give the new one's id."""
        table_id = os.urandom(_ID_SIZE)
        with self._lock:
            self._keys[session_id] = table_id, key
            self._keys.move_to_end(session_id)
            if len(self._keys) > MOST_KEYS:
                self._keys.popitem(last=False)
        return table_id

    def get(self, session_id: bytes, table_id: bytes, rows: int) -> TableKey:
        """The key, if it can still answer that many rows. The caller must hold the session."""
        with self._lock:
            held_id, key = self._keys.get(session_id, (b"", None))
            if key is None or held_id != table_id or key.rows_left < rows:
                raise VeilError(Reason.TABLE_KEY_RETIRED, "This runner no longer answers for that table.")
            self._keys.move_to_end(session_id)
            return key
