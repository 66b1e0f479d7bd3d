"""The button that chooses frames to label, with what it chose."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QListWidget, QSpinBox

from napari_yoru_explain.core.settings import LabelNextOptions
from napari_yoru_explain.viewer.widgets.panel import Link, Panel, row, tip

if TYPE_CHECKING:
    from napari_yoru_explain.studies.improving.label_next import Chosen


class LabelNext(Panel):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.count = QSpinBox(minimum=1, maximum=10_000, suffix=" frames")
        self.count.setValue(LabelNextOptions().count)
        self.choose = self.button(
            "Choose frames to label…",
            "Those on which the model is likely to be wrong, written with draft labels.",
            partial(self.ask, "Folder for the frames", self._start),
        )
        self.list = QListWidget(wordWrap=True, visible=False, toolTip=tip("Click one to see it."))
        self.lay_out(row(self.count, self.choose), self.list, margin=0)
        self._numbers: list[int] = []
        self.list.itemClicked.connect(self.guarded(self._go))
        link.listen(self.state.scene_changed, self._forget)

    def _forget(self) -> None:
        self.list.hide()

    def _start(self, folder: Path) -> None:
        from napari_yoru_explain.viewer.actions.improving import choose_frames

        self.commands.catch_up()
        scene, options = self.state.scene, LabelNextOptions(count=self.count.value())

        def show(chosen: "Chosen") -> None:
            self.state.said.emit(f"{chosen.text} They are in {chosen.folder}.")
            self._numbers = [one.frame_index for one in chosen.rows]
            self.list.clear()
            self.list.addItems([f"Frame {one.frame_index}: {one.reason}" for one in chosen.rows])
            self.list.setVisible(scene is self.state.scene)

        choose_frames(self.commands, folder, options, self.state.second_model(), show)

    def _go(self) -> None:
        self.state.require_scene().go_to(self._numbers[self.list.currentRow()])
