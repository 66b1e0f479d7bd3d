"""What a second model has fixed, what it newly gets wrong, and what both get wrong."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from napari_yoru_explain.core.same_animal import same_animal
from napari_yoru_explain.studies.improving.mistakes import Mistake

ChangeKind = Literal["fixed", "newly_wrong", "wrong_in_both"]
CHANGES: tuple[ChangeKind, ...] = get_args(ChangeKind)


class Change(NamedTuple):
    """One label, or one place without a label, on which at least one of two models errs."""

    first: Mistake | None
    second: Mistake | None

    @property
    def kind(self) -> ChangeKind:
        if self.first is None:
            return "newly_wrong"
        return "fixed" if self.second is None else "wrong_in_both"

    @property
    def mistake(self) -> Mistake:
        """The second model's if it has one, and else the first's."""
        mistake = self.second or self.first
        assert mistake is not None
        return mistake


def compare(first: Sequence[Mistake], second: Sequence[Mistake]) -> list[Change]:
    """Both lists come worst first. Of several mistakes on one label, the worst stands for all."""
    left: dict[int, list[Mistake]] = {}
    for mistake in _one_for_each_place(first):
        left.setdefault(mistake.frame_index, []).append(mistake)
    changes = []
    for mistake in _one_for_each_place(second):
        others = left.get(mistake.frame_index, [])
        twin = next((one for one in others if _is_same_place(mistake, one)), None)
        left[mistake.frame_index] = [one for one in others if one is not twin]
        changes.append(Change(twin, mistake))
    unmatched = {id(one) for own in left.values() for one in own}
    changes += [Change(one, None) for one in first if id(one) in unmatched]
    return sorted(changes, key=lambda change: CHANGES.index(change.kind))


def _one_for_each_place(mistakes: Sequence[Mistake]) -> list[Mistake]:
    kept: dict[int, list[Mistake]] = {}
    worst = []
    for mistake in mistakes:
        on_frame = kept.setdefault(mistake.frame_index, [])
        if not any(_is_same_place(mistake, one) for one in on_frame):
            on_frame.append(mistake)
            worst.append(mistake)
    return worst


def _is_same_place(one: Mistake, other: Mistake) -> bool:
    if one.label is not None and other.label is not None:
        return (one.label.box, one.label.class_name) == (other.label.box, other.label.class_name)
    is_on_background = one.label is None and other.label is None
    return is_on_background and same_animal(one.target, [other.target]) is not None
