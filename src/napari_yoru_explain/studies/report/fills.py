"""Choose the fills that remove the animal for this model."""

from collections import Counter, defaultdict
from collections.abc import Generator, Sequence

import numpy as np

from napari_yoru_explain.core.baselines import FILLS
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ErrorCode, ExplainError
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.methods.controls import hide_box
from napari_yoru_explain.methods.subject import Subject
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.studies.report.record import FillControl

TRIED_PER_CLASS = 6
Target = tuple[Frames, int, Detection]


def control_steps(
    detector: Detector, targets: Sequence[Target], settings: Settings
) -> Generator[Progress, None, list[FillControl]]:
    """Hide the whole box of a few of each class's targets with every fill."""
    by_class = defaultdict(list)
    for target in targets:
        one = target[2]
        name = detector.info.class_names.get(one.class_id) or one.class_text
        by_class[name].append(target)
    rng = np.random.default_rng(settings.seed)
    chosen = [
        (name, own[place])
        for name, own in by_class.items()
        for place in sorted(rng.permutation(len(own))[:TRIED_PER_CLASS])
    ]
    tried, removed = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    failures = []
    for done, (name, (frames, index, detection)) in enumerate(chosen):
        yield Progress("choosing fills", done / len(chosen))
        frame = frames[index]
        frames.close()
        try:
            subject = Subject.find(detector, frame, detection, settings)
        except ExplainError as error:
            if error.code not in (ErrorCode.TARGET_NOT_REPRODUCED, ErrorCode.NON_FINITE):
                raise
            failures.append(error)  # its event will fail too, and is counted then
            continue
        for fill in FILLS:
            control = hide_box(detector, frame, subject, subject.settings.with_fill(fill))
            if control.removes is not None:
                tried[fill, name] += 1
                removed[fill, name] += control.removes
    if failures and not tried:
        raise failures[0]
    return [
        FillControl(fill=fill, behavior_class=name, n_tried=count, n_removed=removed[fill, name])
        for (fill, name), count in tried.items()
    ]


def best_fills(controls: Sequence[FillControl]) -> list[str]:
    """The two that do best on their worst class. Among equals, the second is of another kind."""

    def merit(fill: str) -> tuple[float, float]:
        shares = [one.n_removed / one.n_tried for one in controls if one.fill == fill]
        return min(shares, default=0), sum(shares)

    first = max(FILLS, key=merit)
    kind = FILLS[first]["baseline"]
    others = (fill for fill in FILLS if fill != first)
    return [first, max(others, key=lambda fill: (merit(fill), FILLS[fill]["baseline"] != kind))]
