"""The plugin's keys on the canvas."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.viewer.state.listing import Listing, Place

if TYPE_CHECKING:
    from napari_yoru_explain.viewer.actions.actions import Actions

HELP = (
    "K and J: next and previous detection. Shift+K and Shift+J: next and previous explained "
    "frame. Q: next class change. W: explain. A key that is in use already is left alone."
)


@contextmanager
def bound_keys(actions: "Actions") -> Iterator[None]:
    """Bind those of the keys that are free, and afterwards only take away what is still ours."""
    state = actions.state

    def jump(find: Callable[[Listing, Place], Place | None]) -> None:
        scene = state.require_scene()
        found = find(state.lister()(), (scene.index, scene.selected))
        if found is None or found[0] >= len(scene.frames):
            raise bad_setting("There is none further that way.")
        state.said.emit("")
        frame, detection = found
        if detection is None:
            scene.go_to(frame)
        else:
            scene.select(detection, frame)

    def to_detection(step: int) -> None:
        jump(lambda listing, now: listing.next_detection(state.row_filter()(listing), now, step))

    def on_press(action: Callable[[], None]) -> Callable[[object], None]:
        return lambda viewer: actions.workers.attempt(action)

    keys = {
        "K": on_press(partial(to_detection, 1)),
        "J": on_press(partial(to_detection, -1)),
        "Shift-K": on_press(partial(jump, lambda listing, now: listing.next_explained(now, 1))),
        "Shift-J": on_press(partial(jump, lambda listing, now: listing.next_explained(now, -1))),
        "Q": on_press(partial(jump, Listing.next_class_change)),
        "W": on_press(actions.explaining.explain_selected),
    }
    keymap = actions.canvas.viewer.keymap
    for key, function in keys.items():
        with suppress(ValueError):
            actions.canvas.viewer.bind_key(key, function)
    try:
        yield
    finally:
        for binding in [binding for binding, bound in keymap.items() if bound in keys.values()]:
            del keymap[binding]
