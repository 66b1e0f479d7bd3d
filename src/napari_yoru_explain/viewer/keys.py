"""The plugin's keys on the canvas."""

from collections.abc import Callable
from functools import partial

from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.viewer.explainer import Explainer
from napari_yoru_explain.viewer.listing import Listing, Place
from napari_yoru_explain.viewer.session import Session

HELP = (
    "K and J: next and previous detection. Shift+K and Shift+J: next and previous explained "
    "frame. Q: next class change. W: explain."
)


def bind_keys(session: Session, explainer: Explainer) -> None:

    def jump(find: Callable[[Listing, Place], Place | None]) -> None:
        scene = session.need_scene()
        found = find(session.lister()(), (scene.index, scene.selected))
        if found is None or found[0] >= len(scene.frames):
            raise bad_setting("There is none further that way.")
        session.said.emit("")
        scene.go_to(found[0]) if found[1] is None else scene.select(found[1], found[0])

    def detection(step: int) -> None:
        jump(lambda listing, now: listing.next_detection(session.wanted_rows(listing), now, step))

    actions: dict[str, Callable[[], None]] = {
        "K": partial(detection, 1),
        "J": partial(detection, -1),
        "Shift-K": partial(jump, lambda listing, now: listing.next_explained(now, 1)),
        "Shift-J": partial(jump, lambda listing, now: listing.next_explained(now, -1)),
        "Q": partial(jump, Listing.next_class_change),
        "W": explainer.explain_selected,
    }

    def bind(on: bool) -> None:
        for key, action in actions.items() if session.stage.viewer is not None else ():
            session.stage.viewer.bind_key(
                key, _pressed(session, action) if on else None, overwrite=True
            )

    bind(True)
    session.closing.callback(bind, False)


def _pressed(session: Session, action: Callable[[], None]) -> Callable[[object], None]:
    def pressed(viewer: object) -> None:
        session.jobs.attempt(action)

    return pressed
