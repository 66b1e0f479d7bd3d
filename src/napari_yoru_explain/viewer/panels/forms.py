"""magicgui forms made from the settings models."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from magicgui import widgets
from pydantic.fields import FieldInfo

from napari_yoru_explain.core.settings import Options, choices, size_text
from napari_yoru_explain.viewer.panels.parts import shrinkable, tip

_OFFERED = ("layer", "target_class", "against_class", "class_name", "device")
_NONE = {"against_class": "none", "class_name": "any", "target_class": "its own"}


class Form(widgets.Container):  # type: ignore[type-arg]
    """Fractions are typed as text: a spin box would round a loaded value without a word."""

    def __init__(self, model: type[Options], names: Iterable[str]) -> None:
        self._fields = {name: model.model_fields[name] for name in names}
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
        none = [(_NONE.get(name, "default"), "")] * (self._fields[name].default is None)
        return none + [(value, value) for value in self._offered[name]]

    def offer(self, name: str, values: Sequence[str]) -> None:
        if name in self._fields and list(values) != self._offered[name]:
            self._offered[name] = list(values)
            self[name].reset_choices()

    def values(self) -> dict[str, Any]:
        """An empty field means the default."""
        typed = {name: getattr(self[name], "line_edit", self[name]).value for name in self._fields}
        return {name: value for name, value in typed.items() if value != ""}

    def fill(self, options: Options, names: Iterable[str] | None = None) -> None:
        for name in self._fields.keys() & set(names or self._fields):
            widget, value = getattr(self[name], "line_edit", self[name]), getattr(options, name)
            if isinstance(widget, widgets.ComboBox) and (value or "") not in widget.choices:
                self.offer(name, [*self._offered[name], value])
            is_text = isinstance(widget, widgets.LineEdit | widgets.ComboBox)
            widget.value = _text(value) if is_text else value


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return size_text(value)
    return "" if value is None else str(value).removesuffix(".0" * isinstance(value, float))
