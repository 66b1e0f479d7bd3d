"""The source's earlier runs and reports, to be opened over it or given a name."""

from functools import partial
from typing import TYPE_CHECKING

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QInputDialog, QLabel

from napari_yoru_explain.viewer.actions.reopening import list_earlier, open_earlier
from napari_yoru_explain.viewer.io.earlier import Earlier, rename
from napari_yoru_explain.viewer.widgets.panel import Link, Panel, open_outside, row, shrinkable, tip

if TYPE_CHECKING:
    from pathlib import Path


class EarlierPanel(Panel):
    """It is hidden while the source has none."""

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.choice = shrinkable(QComboBox(toolTip=tip("This source's runs and reports.")))
        self.choice.setPlaceholderText("Open an earlier run")
        self.name = self.button("Name…", "Give this run a name of your own.", self._ask_for_name)
        self.page = self.button("Page", "Open the report in your browser.", self._show_page)
        title = QLabel("Run", minimumWidth=self.fontMetrics().horizontalAdvance("Source  "))
        self.lay_out(row(title, self.choice, self.page, self.name), margin=0)
        self._listed: list[Earlier] = []
        self._shown: Path | None = None
        self.choice.activated.connect(
            self.guarded(lambda: open_earlier(self.commands, self._chosen))
        )
        link.listen(self.state.scene_changed, self._on_scene)
        link.listen(self.workers.ended, self._relist)
        link.listen(self.state.changed, self._follow_active)
        self._fill([])
        self.workers.soon(self._on_scene)

    @property
    def _chosen(self) -> Earlier:
        return self._listed[int(self.choice.currentIndex())]

    def _on_scene(self) -> None:
        self._fill([])
        list_earlier(self.commands, self._fill, open_latest=True)

    def _relist(self, *_: object) -> None:
        list_earlier(self.commands, self._fill)

    def _fill(self, listed: list[Earlier]) -> None:
        self._listed = listed
        self.choice.clear()
        for place, one in enumerate(listed):
            self.choice.addItem(one.title)
            self.choice.setItemData(place, tip(str(one.folder)), Qt.ItemDataRole.ToolTipRole)
        self.setHidden(not listed)
        self._select()

    def _follow_active(self) -> None:
        scene = self.state.scene
        folder = scene.active.folder if scene and scene.active else None
        if folder != self._shown:
            self._shown = folder
            self._select()

    def _select(self) -> None:
        homes = {self._shown, *self._shown.parents} if self._shown else set()
        place = next((i for i, one in enumerate(self._listed) if one.folder in homes), -1)
        self.choice.setCurrentIndex(place)
        self.name.setEnabled(place >= 0)
        self.page.setVisible(place >= 0 and self._chosen.is_report)

    def _ask_for_name(self) -> None:
        dialog = QInputDialog(self, windowTitle="Name")
        dialog.setLabelText("Leave it empty for its fill, date and model.")
        dialog.setTextValue(self._chosen.title)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        folder = self._chosen.folder
        dialog.textValueSelected.connect(
            lambda name: self.workers.latest("name", partial(rename, folder, name), self._relist)
        )
        dialog.open()

    def _show_page(self) -> None:
        from napari_yoru_explain.studies.report.record import PAGE

        page = self._chosen.folder / PAGE
        if not (page.is_file() and open_outside(page)):
            self.state.said.emit(f"{page} could not be opened. The report may be unfinished.")
