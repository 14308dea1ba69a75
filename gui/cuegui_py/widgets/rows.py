"""Decides which rows a table has, and in what order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from cuegui_py import words
from cuegui_py.widgets.columns import Column

_R = TypeVar("_R")

Key = Hashable


@dataclass(frozen=True, slots=True)
class Group:
    """A heading among the rows."""

    name: str
    summary: str = field(compare=False)
    is_open: bool = field(compare=False)


class Rows(Protocol[_R]):
    """The source of a table's rows: their keys in order, and the record for each key."""

    def record(self, key: Any) -> _R | None: ...

    def arrange(self, by: Column[_R] | None, descending: bool) -> list[Key]: ...


class Listed(Generic[_R]):
    """Filters, sorts and groups the records of a mapping that someone else keeps up to date."""

    def __init__(
        self, records: Mapping[Any, _R], accepts: Callable[[_R], bool] = lambda record: True
    ) -> None:
        self.records = records
        self.accepts = accepts
        self.group_by: Callable[[_R], str] | None = None
        self.summarise: Callable[[list[_R]], str] = lambda records: ""
        self.closed: set[str] = set()
        self._listed: set[Key] = set()

    def __len__(self) -> int:
        return len(self._listed)

    def record(self, key: Key) -> _R | None:
        return self.records.get(key)

    def differ(self, changed: Iterable[Key]) -> bool:
        """Returns whether any of these keys would gain or lose its row."""
        records, accepts = self.records, self.accepts
        return any((k in records and accepts(records[k])) != (k in self._listed) for k in changed)

    def arrange(self, by: Column[_R] | None, descending: bool) -> list[Key]:
        accepts = self.accepts
        keys = [key for key, record in self.records.items() if accepts(record)]
        self._listed = set(keys)
        if by:
            value = by.value or (lambda record: words.natural(by.text(record) or "") or None)
            values = {key: value(self.records[key]) for key in keys}
            known = [key for key in keys if values[key] is not None]
            known.sort(key=values.__getitem__, reverse=descending)  # type: ignore[arg-type]
            keys = known + [key for key in keys if values[key] is None]
        return self._grouped(keys, self.group_by) if self.group_by else keys

    def _grouped(self, keys: list[Key], group_by: Callable[[_R], str]) -> list[Key]:
        groups = defaultdict(list)
        for key in keys:
            groups[group_by(self.records[key])].append(key)
        rows: list[Key] = []
        for name in sorted(groups, key=words.natural):
            summary = self.summarise([self.records[key] for key in groups[name]])
            rows.append(Group(name, summary, name not in self.closed))
            rows += [] if name in self.closed else groups[name]
        return rows
