"""Hide one rectangle after another for the same detection. This runs in a worker."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from napari_yoru_explain.core.boxes import Outline, Rect
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.export.patches import moved_outline
from napari_yoru_explain.export.wording import outcome_text
from napari_yoru_explain.viewer.state.dock_state import Snapshot

if TYPE_CHECKING:
    from napari_yoru_explain.methods.subject import Subject


class Probed(NamedTuple):
    text: str
    moved: Outline | None


class Prober:
    def __init__(self, asked: Snapshot, target: tuple[int, Detection]) -> None:
        self.asked, self.target = asked, target

    def serves(self, asked: Snapshot, target: tuple[int, Detection]) -> bool:
        own = self.asked
        return (own.model, own.settings, own.reading, self.target) == (
            asked.model,
            asked.settings,
            asked.reading,
            target,
        )

    @cached_property
    def _found(self) -> tuple[Frame, "Subject", bool | None]:
        """The frame, the detection on it, and whether the fill removes that."""
        from napari_yoru_explain.methods.controls import hide_box
        from napari_yoru_explain.methods.subject import Subject

        (index, detection), detector = self.target, self.asked.model.load()
        frame, settings = self.asked.frames[index], self.asked.settings.but(method="occlusion")
        arena = None
        if settings.needs_arena:
            from napari_yoru_explain.runs.arenas import arena_steps

            arena = finish(arena_steps(detector, self.asked.frames, settings.arena_picture))
        subject = Subject.find(detector, frame, detection, settings, arena)
        return frame, subject, hide_box(detector, frame, subject, subject.settings).removes

    def measure(self, rect: Rect) -> Probed:
        from napari_yoru_explain.methods.scoring import probe

        frame, subject, removes = self._found
        outcome = probe(self.asked.model.load(), frame, subject, rect)
        counts = subject.settings.include_ambiguous
        text = outcome_text(outcome, subject.original_score, include_ambiguous=counts)
        if removes is False:
            text += "\nThis fill does not remove the detection even over its whole box."
        return Probed(text, moved_outline(outcome))
