"""The Improve tab: how good the model is on its labels, and whether a second one is better."""

from qtpy.QtWidgets import QComboBox, QListWidget, QListWidgetItem

from napari_yoru_explain.studies.improving.comparison import CHANGES
from napari_yoru_explain.studies.improving.mistakes import Mistake
from napari_yoru_explain.studies.improving.reviewing import Assessment
from napari_yoru_explain.viewer.actions import improving
from napari_yoru_explain.viewer.state.model import Model
from napari_yoru_explain.viewer.widgets.panel import Link, Panel, heading, label, shrinkable, tip
from napari_yoru_explain.viewer.widgets.second_model import SecondModel

Listed = list[tuple[Mistake, Model]]
"""Mistakes, each with the model that made it."""


class ImprovePanel(Panel):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.second = SecondModel(link)
        self.review = self.button(
            "List mistakes on the labelled frames",
            "Precision, recall and confusions, and each mistake once, worst first.",
            self._review,
        )
        self.scores = label()
        self.which = shrinkable(QComboBox(toolTip=tip("Which mistakes to list.")))
        self.list = QListWidget(wordWrap=True, minimumHeight=140)
        self.lay_out(
            heading("Which model should I trust?"),
            self.second,
            self.review,
            self.scores,
            self.which,
            self.list,
            heading("What should I label next?"),
            label("Open a video, and press Choose frames to label… on the Find tab."),
        )
        self._lists: dict[str, Listed] = {}
        self._frames_key: object = None
        self.which.currentIndexChanged.connect(self._fill_list)
        self.list.itemClicked.connect(self.guarded(self._explain))
        link.listen(self.state.changed, self._forget_if_stale)
        self._show({}, "")

    def _key(self) -> object:
        scene = self.state.scene
        return scene and (id(scene), scene.flip, scene.frames.decoding, id(self.state.model))

    def _forget_if_stale(self) -> None:
        if self._lists and self._frames_key != self._key():
            self._show({}, "")

    def _review(self) -> None:
        self.commands.catch_up()
        first, second, key = self.state.require_model(), self.state.second_model(), self._key()

        def show(found: Assessment) -> None:
            if key != self._key():
                return
            lists = {"Mistakes": [(one, first) for one in found.reviews[0].mistakes]}
            if second is not None:
                lists = {
                    kind.replace("_", " ").capitalize(): [
                        (one.mistake, first if one.second is None else second)
                        for one in found.changes
                        if one.kind == kind
                    ]
                    for kind in CHANGES
                }
            self._frames_key = key
            self._show(lists, found.text)

        improving.assess(self.commands, second, show, self.show_figure)

    def _show(self, lists: dict[str, Listed], text: str) -> None:
        self._lists = lists
        self.scores.setText(text)
        self.scores.setVisible(bool(text))
        self.which.clear()
        self.which.addItems([f"{name} ({len(own)})" for name, own in lists.items()])
        self.which.setVisible(len(lists) > 1)
        self.list.setVisible(any(lists.values()))

    def _listed(self) -> Listed:
        place = self.which.currentIndex()
        return list(self._lists.values())[place] if 0 <= place < len(self._lists) else []

    def _fill_list(self, *_: object) -> None:
        self.list.clear()
        for one, _model in self._listed():
            file = self.state.require_scene().frames.name_of(one.frame_index).rpartition("/")[2]
            kind = one.kind.replace("_", " ")
            item = QListWidgetItem(f"{file}, {kind}: {one.target.label}. {one.reason}")
            item.setToolTip(tip(f"IoU {one.iou:.2f}. Click for its map."))
            self.list.addItem(item)

    def _explain(self) -> None:
        improving.explain_mistake(self.commands, *self._listed()[self.list.currentRow()])
