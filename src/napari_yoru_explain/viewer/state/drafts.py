"""Options as the user has typed them so far, which need not be valid yet."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from psygnal import Signal

from napari_yoru_explain.core.settings import Options

AnyOptions = TypeVar("AnyOptions", bound=Options)


class Draft(Generic[AnyOptions]):
    """A form shows a draft and writes to it. Only the user, or a file they open, changes it."""

    changed = Signal()

    def __init__(self, kind: type[AnyOptions]) -> None:
        self.kind = kind
        self._typed: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        return self._typed.get(name, self.kind.model_fields[name].default)

    @property
    def typed(self) -> dict[str, Any]:
        """A copy of what has been entered."""
        return dict(self._typed)

    def set(self, **values: Any) -> None:
        """Empty text stands for the default."""
        if any(self[name] != value for name, value in values.items()):
            self._typed |= values
            self.changed.emit()

    def fill(self, options: AnyOptions, names: Iterable[str] | None = None) -> None:
        self.set(**{name: getattr(options, name) for name in names or self.kind.model_fields})

    def options(self) -> AnyOptions:
        """The checked options. An `ExplainError` says what is wrong with them."""
        return self.kind(**{name: value for name, value in self._typed.items() if value != ""})
