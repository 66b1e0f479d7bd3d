"""A choice of the model that the chosen one is compared with."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QComboBox, QLabel

from napari_yoru_explain.store.header import model_label
from napari_yoru_explain.viewer.widgets.panel import Link, Panel, row, shrinkable, tip


class SecondModel(Panel):
    """Every tab that has one shows the same choice."""

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.choice = shrinkable(QComboBox(toolTip=tip("The model to compare with.")))
        ask = partial(self.ask, "Second model", self.use, "Models (*.pt *.onnx)")
        browse = self.button("…", "Choose a model file.", ask)
        self.lay_out(row(QLabel("Against"), self.choice, browse), margin=0)
        self._paths: list[Path | None] = []
        self.choice.activated.connect(
            self.guarded(lambda: self.use(self._paths[self.choice.currentIndex()]))
        )
        link.listen(self.state.second_changed, self._show)
        link.listen(self.state.model_changed, self._show)
        self._show()

    def use(self, path: Path | None) -> None:
        self.state.choose_second(path)

    def _show(self) -> None:
        first, second = self.state.model, self.state.second_path
        others = (path for path in self.state.model_paths if first is None or path != first.path)
        self._paths = list(dict.fromkeys([None, *others, second]))
        self.choice.clear()
        self.choice.addItems(
            [model_label(one.parts) if one else "No second model" for one in self._paths]
        )
        self.choice.setCurrentIndex(self._paths.index(second))
