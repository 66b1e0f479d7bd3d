"""What the Scene tab knows about one source: its test, its arena and its silhouettes."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from napari_yoru_explain.core.frames import Flip

if TYPE_CHECKING:
    from napari_yoru_explain.methods.arena import Arena
    from napari_yoru_explain.methods.silhouettes import Labels
    from napari_yoru_explain.studies.scene.result import SceneResult
    from napari_yoru_explain.studies.scene.trials import Trial


@dataclass(frozen=True, eq=False)
class Silhouettes:
    """One frame's, over the unflipped picture as the viewer shows it."""

    found: "Labels"
    painted: "Labels"
    """The data of the Labels layer, which the user's brush changes in place."""

    @property
    def is_corrected(self) -> bool:
        return not np.array_equal(self.found, self.painted)


@dataclass(eq=False)
class Transplanting:
    result: "SceneResult | None" = None
    trials: "list[Trial]" = field(default_factory=list)
    """For a source that is a stack of trials, the one on each frame."""
    silhouettes: dict[int, Silhouettes] = field(default_factory=dict)
    arena: "Arena | None" = None
    arena_made_with: object = None
    """The model, the way of reading and the picture that `arena` holds for."""

    def corrections(self, flip: Flip) -> "dict[int, Labels]":
        """Copies for a worker, by frame, flipped as the detector sees them."""
        changed = {index: one for index, one in self.silhouettes.items() if one.is_corrected}
        return {index: flip.picture(one.painted).copy() for index, one in changed.items()}
