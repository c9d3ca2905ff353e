"""A cache that is bounded by the memory of its values."""

import threading
from collections import OrderedDict
from collections.abc import Hashable


class SizeBoundedCache[Value]:
    """A thread-safe mapping that evicts its least recently used values once their sizes exceed `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.total_bytes = max_bytes, 0
        self._entries: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle as an empty cache, so that a context can be sent to another process."""
        return type(self), (self.max_bytes,)

    def get_value(self, key: Hashable) -> Value | None:
        """Return the value of `key`, or None if it is not cached."""
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
        return entry[0] if entry else None

    def add_value(self, key: Hashable, value: Value, byte_count: int) -> None:
        """Cache `value`, whose size is `byte_count`, unless `key` is cached or `value` alone exceeds the bound."""
        with self._lock:
            if byte_count > self.max_bytes or key in self._entries:
                return
            self._entries[key] = value, byte_count
            self.total_bytes += byte_count
            while self.total_bytes > self.max_bytes:
                _, (_, evicted_byte_count) = self._entries.popitem(last=False)
                self.total_bytes -= evicted_byte_count
