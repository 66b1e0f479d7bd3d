"""Show the current frame's silhouettes as a Labels layer, and keep what is painted in it."""

from pathlib import Path
from typing import Any

import numpy as np

from napari_yoru_explain.core.settings import SceneOptions
from napari_yoru_explain.viewer.actions.transplanting import Cut, cut_out
from napari_yoru_explain.viewer.state.drafts import Draft
from napari_yoru_explain.viewer.state.transplanting import Silhouettes
from napari_yoru_explain.viewer.widgets.panel import Link, Panel, label, row


class SilhouettesPanel(Panel):
    def __init__(self, link: Link, options: Draft[SceneOptions]) -> None:
        super().__init__(link)
        self._options = options
        self.find = self.button(
            "Silhouettes",
            "Show this frame's as a Labels layer. The test and dragging use what you paint in it.",
            lambda: cut_out(self.commands, self._picture, self._show_silhouettes),
        )
        self.empty = self.button(
            "Empty arena",
            "Show what this frame is taken to look like without its animals.",
            lambda: cut_out(self.commands, self._picture, self._show_arena),
        )
        self.text = label()
        self.text.hide()
        self.lay_out(row(self.find, self.empty), self.text, margin=0)
        self._layer: Any = None
        self._shown: Silhouettes | None = None
        link.listen(self.state.changed, self._follow_frame)

    @property
    def _picture(self) -> Path | None:
        return self._options.options().arena_picture

    def _show_silhouettes(self, cut: Cut) -> None:
        scene, layers = self.state.require_scene(), self.canvas.viewer.layers
        known = scene.transplanting.silhouettes
        if cut.index not in known or not known[cut.index].is_corrected:
            found = np.ascontiguousarray(scene.flip.picture(cut.frame.silhouettes))
            known[cut.index] = Silhouettes(found, found.copy())
        if self._layer in layers:
            layers.remove(self._layer)
        self._shown = known[cut.index]
        arguments = {"name": "silhouettes", "opacity": 0.5}
        self._layer = self.canvas.add(scene, (self._shown.painted, arguments, "labels"))
        self._follow_frame()
        self.text.setText(
            "Correct them with the layer's brush and eraser. A new label away from every box "
            "marks an animal that the model missed."
        )
        self.text.show()

    def _follow_frame(self) -> None:
        """One frame's silhouettes must not lie over another frame."""
        scene = self.state.scene
        own = scene.transplanting.silhouettes.get(scene.index) if scene else None
        if own is not self._shown and self._layer in self.canvas.viewer.layers:
            self._shown = own
            if own is not None:
                self._layer.data = own.painted
            self._layer.visible = own is not None
            self.text.setVisible(own is not None)

    def _show_arena(self, cut: Cut) -> None:
        from napari_yoru_explain.export.figures import picture_figure

        arena, flip = cut.frame.empty_arena, self.state.require_scene().flip
        assert arena.picture is not None
        self.show_figure(picture_figure(flip.picture(arena.picture), arena.text))
