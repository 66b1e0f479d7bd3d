"""The plain engine: a whole forward pass for every changed frame."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, as_explain_error
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.outcomes import Outcome, Status
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.engines.edits import Edits, Finished
from napari_yoru_explain.engines.following import Target, follow

log = logging.getLogger(__name__)


class PlainEngine:
    def __init__(self, detector: Detector, frame: Frame, target: Target, batch_size: int) -> None:
        self.detector = detector
        self.target = target
        self.scratch = [frame.copy() for _ in range(batch_size)]
        self.last_error: ExplainError | None = None

    def run(self, edits: Edits, order: Sequence[int], *, nms: bool = True) -> Iterator[Finished]:
        size = len(self.scratch)
        for start in range(0, len(order), size):
            batch = order[start : start + size]
            yield list(zip(batch, self._batch(edits, batch, nms), strict=True))

    def _batch(self, edits: Edits, batch: Sequence[int], nms: bool) -> list[Outcome]:
        """A short batch is padded with unchanged frames, because scores depend on its size."""
        try:
            with ExitStack() as stack:
                for index, scratch in zip(batch, self.scratch, strict=False):
                    stack.enter_context(edits.applied(index, scratch))
                predictions = self.detector.predict(self.scratch)[: len(batch)]
            return [follow(prediction, self.target, nms=nms) for prediction in predictions]
        except Exception as error:
            known = as_explain_error(error)
            if known.code is not ErrorCode.INTERNAL_ERROR:
                raise known from error.__cause__
            if self.last_error is None:
                log.warning("The detector failed on a changed frame.", exc_info=error)
            self.last_error = known
            return [Outcome(Status.ERROR)] * len(batch)
