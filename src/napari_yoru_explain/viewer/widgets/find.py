"""The Find tab: a whole video's detections as a timeline and a table, and explaining many."""

import html
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QCheckBox, QComboBox, QLabel, QLineEdit, QSpinBox
from superqt.utils import signals_blocked

from napari_yoru_explain.core.errors import ExplainError
from napari_yoru_explain.core.settings import Filter
from napari_yoru_explain.export.palette import class_colour
from napari_yoru_explain.export.wording import counted, duration
from napari_yoru_explain.runs.selection import parse_frames
from napari_yoru_explain.viewer.actions import keys
from napari_yoru_explain.viewer.state import scopes
from napari_yoru_explain.viewer.state.bouts import bouts
from napari_yoru_explain.viewer.state.listing import STATUSES, Listing
from napari_yoru_explain.viewer.state.scopes import Plan
from napari_yoru_explain.viewer.widgets.label_next import LabelNext
from napari_yoru_explain.viewer.widgets.panel import Link, Panel, label, row, shrinkable, tip
from napari_yoru_explain.viewer.widgets.table import BoutRows, CompactView, DetectionsView
from napari_yoru_explain.viewer.widgets.timeline import Timeline

_CALM_MS = 200
_LEGEND = 8


def _choice(purpose: str, *items: str) -> QComboBox:
    box = shrinkable(QComboBox(toolTip=tip(purpose)))
    box.addItems(items)
    return box


def _entry(name: str, placeholder: str) -> QLineEdit:
    purpose = tip(Filter.model_fields[name].description or "")
    return QLineEdit(placeholderText=placeholder, toolTip=purpose)


class FindPanel(Panel):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.plan = Plan([])
        self.origin = _choice("Where the boxes come from.")
        self.load = self.button(
            "Load CSV…", "Show the detections of a YORU result file.", self._ask_file
        )
        self.frames = QLineEdit(
            placeholderText="all",
            toolTip=tip("Frames to detect on, explain or put in a video, as in 0,5,10-20."),
        )
        self.every = QSpinBox(
            prefix="every ",
            minimum=1,
            maximum=10**6,
            toolTip=tip("Take every Nth frame of each range."),
        )
        self.detect = self.button("Detect", "Run the model over these frames.", self._detect)
        self.timeline, self.table = Timeline(link), DetectionsView(link)
        self.table.setToolTip(tip(keys.HELP))
        self.zoom = QCheckBox("Zoom", toolTip=tip("Fit the timeline to the chosen frames."))
        self.zoom.hide()
        self.as_bouts = QCheckBox(
            "Bouts", toolTip=tip("List unbroken stretches of one class, in place of detections.")
        )
        self.bouts = BoutRows()
        self.bout_table = CompactView(self.bouts)
        self.bout_table.setToolTip(tip("Lowest is the lowest confidence. A click chooses a bout."))
        self.bout_table.hide()
        self.legend = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True)
        self.classes = _choice("Only this class.", "any class")
        self.status = _choice("Only this status.", "any status", "unexplained", *STATUSES[1:])
        self.limits = {
            "min_confidence": _entry("min_confidence", "from"),
            "max_confidence": _entry("max_confidence", "to"),
            "track": _entry("track", "any"),
        }
        self.scope = _choice(
            "What to explain. Frames and filters apply to the last two.", *scopes.SCOPES
        )
        self.explain, self.estimate = (
            self.button("Explain", "Explain all of these.", self._start),
            label(),
        )
        self.label_next = LabelNext(link)
        legend = row(self.legend, self.zoom, self.as_bouts)
        legend.layout().setStretch(0, 1)
        lowest, highest, track = self.limits.values()
        self.lay_out(
            row(QLabel("Boxes"), self.origin, self.load),
            row(QLabel("Frames"), self.frames, self.every, self.detect),
            self.timeline,
            legend,
            row(self.classes, self.status),
            row(QLabel("Confidence"), lowest, highest, QLabel("Track"), track),
            self.table,
            self.bout_table,
            row(self.scope, self.explain),
            self.estimate,
            self.label_next,
            stretch={self.timeline: 1, self.table: 2, self.bout_table: 2},
        )
        self._list_soon, self._plan_soon = self._timer(self._relist), self._timer(self._make_plan)
        link.listen(self.state.listed, self._on_listed)
        for signal in (self.state.changed, self.state.settings.changed, self.workers.ended):
            link.listen(signal, self._on_changed)
        self.frames.textChanged.connect(self._on_frames_typed)
        self.every.valueChanged.connect(self._on_frames_typed)
        self.timeline.chosen.connect(self._choose_frames)
        self.zoom.toggled.connect(self.timeline.zoom)
        self.as_bouts.toggled.connect(self.guarded(self._switch_table))
        self.bout_table.clicked.connect(self.guarded(self._choose_bout))
        link.listen(self.state.scene_changed, self._on_frames_typed)
        self.origin.activated.connect(self.guarded(self._choose_origin))
        for box in (self.classes, self.status):
            box.currentIndexChanged.connect(self.guarded(self._on_filtered))
        for entry in self.limits.values():
            entry.editingFinished.connect(self.guarded(self._on_filtered))
        for edited in (
            self.frames.textChanged,
            self.every.valueChanged,
            self.scope.currentIndexChanged,
            self.table.selectionModel().selectionChanged,
        ):
            edited.connect(self._on_changed)

    def _timer(self, action: Callable[[], None]) -> QTimer:
        timer = QTimer(self, singleShot=True, interval=_CALM_MS)
        timer.timeout.connect(self.guarded(action))
        return timer

    def showEvent(self, event: Any) -> None:
        self.workers.attempt(self.refresh)

    def _on_listed(self) -> None:
        if self.isVisible() and not self._list_soon.isActive():
            self._list_soon.start()

    def _on_changed(self, *_: object) -> None:
        if self.isVisible():
            self._plan_soon.start()

    def _on_frames_typed(self, *_: object) -> None:
        self.state.frames_text, self.state.every = self.frames.text().strip(), self.every.value()
        span = None
        if self.state.frames_text:
            with suppress(ExplainError):  # the user is still typing
                frames = self._frame_list()()
                span = min(frames), max(frames)
        self.timeline.mark(span)
        self.zoom.setVisible(span is not None)
        if span is None:
            self.zoom.setChecked(False)

    def _choose_frames(self, first: int, last: int) -> None:
        self.frames.setText(f"{first}-{last}")

    def _switch_table(self) -> None:
        self.table.setHidden(self.as_bouts.isChecked())
        self.bout_table.setVisible(self.as_bouts.isChecked())
        self.refresh()

    def _choose_bout(self) -> None:
        scene, bout = (
            self.state.require_scene(),
            self.bouts.bouts[self.bout_table.currentIndex().row()],
        )
        first, last = int(bout["start"]), int(bout["start"] + bout["length"] - 1)
        if first < len(scene.frames):
            self._choose_frames(first, min(last, len(scene.frames) - 1))
            scene.go_to(first)

    def _frame_list(self) -> Callable[[], list[int]]:
        """The frames as they are typed now, for use on any thread."""
        count = len(self.state.require_scene().frames)
        return partial(parse_frames, self.state.frames_text or None, count, self.state.every)

    def _detect(self) -> None:
        self.commands.detecting.detect(self._frame_list()())

    def _on_filtered(self) -> None:
        typed = {name: entry.text().strip() for name, entry in self.limits.items()}
        name = self.classes.currentText() if self.classes.currentIndex() > 0 else ""
        self.state.filter.set(class_name=name, **typed)
        place = self.status.currentIndex()
        self.state.status_filter = STATUSES[place - 1] if place else None
        self.refresh()

    def _relist(self) -> None:
        if self.state.scene is None:
            self.refresh()
        else:
            self.workers.latest("list", self.state.lister(), self.refresh)

    def refresh(self, listing: Listing | None = None) -> None:
        scene = self.state.scene
        self.origin.clear()
        self._on_changed()
        if scene is None:
            self.table.rows.show(None, np.zeros(0, int))
            self.bouts.show(self.bouts.bouts[:0], str)
            self.timeline.show_rows(None, np.zeros(0, int))
            return
        searched = f"model, on {counted(int(scene.searched.sum()), 'frame')}"
        self.origin.addItems([searched, *([] if scene.file is None else [scene.file.name])])
        self.origin.setCurrentIndex(int(scene.use_file))
        listing = listing or self.state.lister()()
        names = {
            number: listing.table.class_name(number) for number in sorted(listing.table.class_names)
        }
        if [*names.values()] != [self.classes.itemText(i) for i in range(1, self.classes.count())]:
            with signals_blocked(self.classes):
                self.classes.clear()
                self.classes.addItems(["any class", *names.values()])
                self.classes.setCurrentText(self.state.filter["class_name"] or "")
        rows = self.state.row_filter()(listing)
        self.table.rows.show(listing, rows)
        if self.as_bouts.isChecked():
            self.bouts.show(bouts(listing.table.rows[rows]), listing.table.class_name)
        columns = {
            name: listing.table.rows[name][rows] for name in ("frame", "confidence", "class_id")
        }
        self.timeline.show_rows(columns, listing.explained_frames)
        dots = (
            f'<font color="{class_colour(n)}">■</font>&nbsp;{html.escape(names[n])}'
            for n in list(names)[:_LEGEND]
        )
        self.legend.setText(
            f"{' &nbsp;'.join(dots)} &nbsp; {len(rows):,} of {len(listing.table):,}"
        )

    def _ask_file(self) -> None:
        self.ask("YORU's detections", self.commands.load_table, "Tables (*.csv *.txt *.tsv)")

    def _choose_origin(self) -> None:
        scene = self.state.require_scene()
        scene.set_file(scene.file, use=self.origin.currentIndex() == 1)

    def _planner(self) -> Callable[[], Plan]:
        """Following an animal through a long video takes a while, so it is done in a worker."""
        scene, scope = self.state.scene, self.scope.currentIndex()
        if scene is None:
            return lambda: Plan([])
        index, selected, known, table = scene.index, scene.selected, scene.known, scene.table
        if scope == 2:
            shown, chosen = self.table.rows.listing, self.table.chosen_rows()
            return lambda: Plan(scopes.TableRows(shown.table, chosen) if shown else [])
        if scope == 1:
            return partial(Plan, [(index, one) for one in scene.boxes(index)])
        frames = self._frame_list()
        if scope == 3:
            lister, rows = self.state.lister(), self.state.row_filter()
            return lambda: scopes.over_frames(known, lister().table, rows(lister()), frames())
        if selected is None:
            return lambda: Plan([], note="Click a detection first.")
        if scope == 0:
            return lambda: Plan([(index, selected)])
        return lambda: scopes.over_animal(known, table, index, selected, frames())

    def _make_plan(self) -> None:
        planner = self._planner()

        def plan() -> Plan:
            try:
                return planner()
            except ExplainError as error:  # the user is still typing
                return Plan([], note=str(error))

        self.workers.latest("plan", plan, self._show_plan)

    def _show_plan(self, plan: Plan) -> None:
        self.plan, count, text = plan, len(plan.targets), plan.note
        self.explain.setEnabled(bool(count or plan.unsearched))
        self.explain.setText("Detect first" if plan.unsearched else f"Explain {count:,}")
        if plan.unsearched:
            text = (
                f"To count them, the model must look at {counted(len(plan.unsearched), 'frame')}."
            )
        elif count:
            try:
                seconds = self.commands.explaining.seconds(plan.targets)
                time = "" if seconds is None else f", about {duration(seconds)}"
                text = f"{counted(count, 'detection')}{time}. {text}"
            except ExplainError as error:
                text = str(error)
        self.estimate.setText(text.strip())

    def _start(self) -> None:
        """Planned again, in case the count that is shown has just gone stale."""

        self.commands.catch_up()
        scene, asked = self.state.scene, self.state.snapshot()

        def start(plan: Plan) -> None:
            if scene is not self.state.scene:
                return
            self._show_plan(plan)
            if plan.unsearched:
                self.commands.detecting.detect(plan.unsearched)
            elif plan.targets:
                self.commands.explaining.explain(plan.targets, asked)

        self.workers.latest("start", self._planner(), start)
