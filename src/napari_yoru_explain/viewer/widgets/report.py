"""The report's part of the Check tab."""

from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QComboBox, QPushButton

from napari_yoru_explain.core.frames import Flip
from napari_yoru_explain.core.settings import ReportOptions
from napari_yoru_explain.viewer.actions.reporting import make_report
from napari_yoru_explain.viewer.state.drafts import Draft
from napari_yoru_explain.viewer.widgets.forms import Form
from napari_yoru_explain.viewer.widgets.panel import (
    Link,
    Panel,
    folded,
    label,
    open_outside,
    row,
    shrinkable,
    tip,
)

if TYPE_CHECKING:
    from napari_yoru_explain.studies.orientations import Head
    from napari_yoru_explain.studies.report.writing import Report


class ReportPanel(Panel):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.units: Path | None = None
        self.heads: list[tuple[Flip, Head]] = []
        """Each with the flip that its point is given under."""
        self.report: Report | None = None
        self.scope = shrinkable(QComboBox(toolTip=tip("What the report samples from.")))
        self.scope.addItems(["This source", "Every video around it"])
        self.make = self.button(
            "Make a report",
            "Sample, measure, and write a page with statistics. After Cancel, it goes on.",
            self._make,
        )
        self.choose_units = self.button(
            "Units table…",
            "Which animal, pair or cage each video shows: the columns video and unit_id.",
            lambda: self.ask("Units table", self._use_units, "Tables (*.csv *.tsv *.txt)"),
        )
        self.mark = QPushButton(
            "Click a head",
            checkable=True,
            toolTip=tip("Once for each track, so that mean maps tell head from tail."),
        )
        self.forget = self.button("Clear", "Forget the units table and the heads.", self._forget)
        self.show_page = self.button("Open the report", "In your browser.", self._show_page)
        self.given, self.answers = label(), label()
        self.options = Form(link, Draft(ReportOptions))
        details = row(self.choose_units, self.mark, self.forget), self.given, self.options.native
        self.lay_out(
            row(self.scope, self.make),
            self.answers,
            self.show_page,
            folded("Units, heads and sampling", *details),
            margin=0,
        )
        self.mark.toggled.connect(self._await_click)
        link.listen(self.state.scene_changed, lambda: self.mark.setChecked(False))
        link.closing.callback(self._await_click, False)
        self._show()

    def _show(self) -> None:
        given = [f"Units: {self.units.name}."] if self.units else []
        given += [f"Heads: {len(self.heads)}."] if self.heads else []
        self.given.setText(" ".join(given))
        self.given.setVisible(bool(given))
        answers = self.report.answers if self.report else []
        self.answers.setText("\n".join(answer.sentence for answer in answers))
        for widget in (self.answers, self.show_page):
            widget.setVisible(self.report is not None)

    def _use_units(self, path: Path) -> None:
        self.units = path
        self._show()

    def _forget(self) -> None:
        self.units, self.heads = None, []
        self._show()

    def _await_click(self, on: bool) -> None:
        self.canvas.pointer.takes_click = self._on_click if on else None

    def _on_click(self, x: float, y: float) -> None:
        self.workers.attempt(lambda: self._add_head(x, y))

    def _add_head(self, x: float, y: float) -> None:
        from napari_yoru_explain.studies.orientations import Head, animal_under

        scene = self.state.require_scene()
        head = Head(str(scene.frames.path or scene.frames.name), scene.index, x, y)
        animal = animal_under(head, scene.boxes(scene.index))
        self.heads.append((scene.flip, head))
        self.mark.setChecked(False)
        scene.select(animal)
        self.state.said.emit(f"The report will follow this head of {animal.label}.")
        self._show()

    def _make(self) -> None:
        self.commands.catch_up()
        scene, every_video = self.state.require_scene(), self.scope.currentIndex() == 1
        make_report(
            self.commands,
            self.options.draft.options(),
            self._on_made,
            every_video=every_video,
            units=self.units,
            heads=[head for flip, head in self.heads if flip == scene.flip],
        )

    def _on_made(self, report: "Report") -> None:
        self.report = report
        self._show()

    def _show_page(self) -> None:
        if self.report is not None:
            open_outside(self.report.page)
