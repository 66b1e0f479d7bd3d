"""List a source's earlier runs, and show one over the video that is open already."""

from collections.abc import Callable
from functools import partial

from napari_yoru_explain.core.settings import Settings, SourceOptions
from napari_yoru_explain.store.header import RESULT_OPTIONS
from napari_yoru_explain.viewer.actions.actions import Actions
from napari_yoru_explain.viewer.io.earlier import Earlier, Reopened, earlier_work, reopen
from napari_yoru_explain.viewer.state.dock_state import DockState
from napari_yoru_explain.viewer.state.map_set import MapSet
from napari_yoru_explain.viewer.state.scene import Scene


def list_earlier(
    actions: Actions, show: Callable[[list[Earlier]], object], *, open_latest: bool = False
) -> None:
    state, scene = actions.state, actions.state.scene
    if scene is None or scene.frames.path is None:
        return
    chosen = _choices(state)

    def on_listed(listed: list[Earlier]) -> None:
        if scene is state.scene:
            show(listed)
            if open_latest and listed and not scene.maps:
                _open_unasked(actions, scene, listed[0], chosen)

    work = partial(earlier_work, state.runs_folder, scene.frames)
    actions.workers.latest(f"earlier runs {open_latest}", work, on_listed)


def open_earlier(actions: Actions, earlier: Earlier) -> None:
    """Show its maps, and take its settings, flips and model."""
    scene = actions.state.require_scene()
    assert scene.frames.path is not None

    def show(found: Reopened) -> None:
        if scene is actions.state.scene:
            _take_choices(actions.state, found)
            maps = _show(actions, scene, found)
            frames = [event.frame_index for event in maps.events if event.ok]
            if frames and scene.index not in frames:
                scene.select(None, frames[0])

    actions.workers.latest("earlier run", partial(reopen, earlier, scene.frames.path), show)


def _choices(state: DockState) -> object:
    drafts = state.settings, state.detector_options, state.source_options
    return state.model, [draft.typed for draft in drafts]


def _open_unasked(actions: Actions, scene: Scene, earlier: Earlier, chosen: object) -> None:
    """What the user has set or begun in this dock is never replaced by what a run says."""
    state, path = actions.state, scene.frames.path
    assert path is not None

    def show(found: Reopened) -> None:
        if scene is not state.scene or scene.maps or actions.workers.busy:
            return
        is_untouched = chosen == _choices(state) and not actions.explaining.has_been_used
        if is_untouched and state.settings.options() == Settings():
            _take_choices(state, found)
        _show(actions, scene, found)

    actions.workers.latest("earlier run", partial(reopen, earlier, path), show)


def _take_choices(state: DockState, found: Reopened) -> None:
    maps = found.runs[0].maps
    state.take_settings(maps.header.settings)
    state.source_options.fill(maps.record.options, set(SourceOptions.model_fields) - {"encoding"})
    state.detector_options.fill(maps.header.model.options, RESULT_OPTIONS)
    if found.model is not None:
        state.choose_model(found.model, again=False)
    state.apply_options()


def _show(actions: Actions, scene: Scene, found: Reopened) -> MapSet:
    """A run that has layers already keeps them. Of several runs, the first ends up shown."""
    for saved in reversed(found.runs):
        same = (one for one in scene.maps if one.folder == saved.maps.folder)
        maps = next(same, None) or saved.added_to(scene)
        for step in actions.canvas.steps_to_show(scene, maps):
            actions.workers.soon(step)
    actions.workers.soon(partial(actions.canvas.show_boxes, scene))
    return maps
