"""magicgui forms made from the settings models."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from magicgui import widgets
from pydantic.fields import FieldInfo

from napari_yoru_explain.core.settings import choices, size_text
from napari_yoru_explain.viewer.state.drafts import Draft
from napari_yoru_explain.viewer.widgets.panel import Link, shrinkable, tip

_OFFERED = ("layer", "target_class", "against_class", "class_name", "device")
_NONE = {"against_class": "none", "class_name": "any", "target_class": "its own"}


class Form(widgets.Container):  # type: ignore[type-arg]
    """Shows a draft, and writes to it what the user enters.

    Fractions are typed as text: a spin box would round a loaded value without a word.
    """

    def __init__(self, link: Link, draft: Draft[Any], names: Iterable[str] | None = None) -> None:
        fields = draft.kind.model_fields
        self._fields = {name: fields[name] for name in names or fields}
        self._draft, self._is_showing = draft, False
        self._offered = {name: list(choices(field)) for name, field in self._fields.items()}
        super().__init__()
        self.extend([self._field(*item) for item in self._fields.items()])  # this aligns labels
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(0)
        for index in range(self.native.layout().count()):
            if row := self.native.layout().itemAt(index).widget().layout():
                row.setContentsMargins(0, 1, 0, 1)
                name = row.itemAt(0).widget()  # it was measured without napari's wider font
                name.setMinimumWidth(round(1.2 * name.minimumWidth()))
        for name in self._fields:
            self._entry(name).changed.connect(partial(self._on_edited, name))
        link.listen(draft.changed, self._show)
        self._show()

    @property
    def draft(self) -> Draft[Any]:
        return self._draft

    def _field(self, name: str, field: FieldInfo) -> Any:
        details: dict[str, Any] = {"name": name, "label": field.title}
        details["tooltip"] = tip(field.description or "")
        if field.annotation is bool:
            return widgets.CheckBox(value=field.default, **details)
        if field.annotation is int:
            return widgets.SpinBox(value=field.default, min=0, max=2**31 - 1, **details)
        if field.annotation == Path | None:
            details["mode"] = "d" if name.endswith("dir") else "r"
            widget: Any = widgets.FileEdit(**details)
            widget.choose_btn.text = "…"
            widget.line_edit.min_width = 60
            return widget
        if self._offered[name] or name in _OFFERED:
            if field.default is not None and not self._offered[name]:
                self._offered[name] = [field.default]
            widget = widgets.ComboBox(choices=lambda _: self._choices(name), **details)
            widget.value = field.default or ""
            shrinkable(widget.native)
            return widget
        return widgets.LineEdit(value=_text(field.default), **details)

    def _choices(self, name: str) -> list[tuple[str, str]]:
        """The draft's own value is always among them, so that no choice changes unasked."""
        values = dict.fromkeys([*self._offered[name], *filter(None, [self._draft[name]])])
        none = [(_NONE.get(name, "default"), "")] if self._fields[name].default is None else []
        return none + [(value, value) for value in values]

    def offer(self, name: str, values: Sequence[str]) -> None:
        self._offered[name] = list(values)
        self._show()

    def _entry(self, name: str) -> Any:
        return getattr(self[name], "line_edit", self[name])

    def _on_edited(self, name: str, *_: object) -> None:
        if not self._is_showing:
            self._draft.set(**{name: self._entry(name).value})

    def _show(self) -> None:
        self._is_showing = True
        try:
            for name in self._fields:
                entry, value = self._entry(name), self._draft[name]
                if isinstance(entry, widgets.ComboBox):
                    entry.reset_choices()
                is_text = isinstance(entry, widgets.LineEdit | widgets.ComboBox)
                if entry.value != (value := _text(value) if is_text else value):
                    entry.value = value
        finally:
            self._is_showing = False


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return size_text(value)
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "" if value is None else str(value)
