"""Explain the selected animal on the current frame, and on the next few, as the user steps."""

from typing import TYPE_CHECKING

from psygnal import Signal

from napari_yoru_explain.core.boxes import Box

if TYPE_CHECKING:
    from napari_yoru_explain.viewer.actions.actions import Actions

AHEAD = 3
"""How many frames beyond the current one are explained, in the direction of the last step."""


class Stepping:
    """It asks for one map at a time, so that a jump waits for no more than that one."""

    switched = Signal()

    def __init__(self, actions: "Actions") -> None:
        self.actions, self.state, self.workers = actions, actions.state, actions.workers
        self.is_on = False
        self._last_frame, self._direction = 0, 1
        self._asked: set[tuple[int, Box, int]] = set()
        self._choices: object = None
        """What `_asked` was asked with."""
        actions.listen(self.state.changed, self._on_changed)
        actions.listen(self.workers.ended, self._on_ended)
        actions.listen(self.workers.failed, self._stop)
        actions.listen(self.state.scene_changed, self._stop)

    def switch(self, on: bool) -> None:
        self.is_on, self._choices = on, None
        self.switched.emit()
        self._on_changed()

    def _stop(self, *_: object) -> None:
        self.switch(False)

    def _on_ended(self, is_cancelled: bool) -> None:
        if is_cancelled:
            self._stop()
        self._on_changed()

    def _on_changed(self) -> None:
        if (scene := self.state.scene) is not None and scene.index != self._last_frame:
            self._direction = 1 if scene.index > self._last_frame else -1
            self._last_frame = scene.index
        if self.is_on and not self.workers.busy:
            self.workers.soon(self._ask_for_next)

    def _ask_for_next(self) -> None:
        state, scene = self.state, self.state.scene
        if not self.is_on or self.workers.busy or scene is None or scene.selected is None:
            return
        asked = state.snapshot()
        if (choices := (asked.model, asked.settings, asked.reading)) != self._choices:
            self._asked, self._choices = set(), choices
        for frame in (scene.index + self._direction * step for step in range(AHEAD + 1)):
            if not 0 <= frame < len(scene.frames):
                return
            if not scene.known[frame]:
                self.actions.detecting.detect([frame])
                return
            if (animal := scene.animal(frame)) is None:
                return
            if (target := (frame, animal.box, animal.class_id)) not in self._asked:
                self._asked.add(target)
                self.actions.explaining.explain([(frame, animal)], asked)
                return
