"""The report's answers: each a plain sentence, with its numbers and with its limit."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from napari_yoru_explain.export.wording import counted, listed
from napari_yoru_explain.studies.improving.scorecard import SPLIT_WORDS
from napari_yoru_explain.studies.report.analysis import (
    MOST_GROUPS,
    Topic,
    adjusted_p_values,
    group_values,
)
from napari_yoru_explain.studies.report.findings import Findings
from napari_yoru_explain.studies.report.scene_results import SceneGap
from napari_yoru_explain.studies.report.scorecards import SavedScorecard
from napari_yoru_explain.studies.scene.result import CAUSES
from napari_yoru_explain.studies.scene.rows import ALL, TESTS
from napari_yoru_explain.studies.statistics import FEWEST_UNITS, Estimate

_MUST_REMOVE = 0.8  # of a class's detections, for a fill to count as removing the animal
_MANY_OUTSIDE = 1 / 3  # of a class's maps
_MANY_FAILED = 0.2  # of all maps
_NOTHING = 5e-4  # a smaller difference is written as 0.000
_SIGNIFICANT = 0.05
_NAMED_COMPARISONS = 4
_CHANGES = {
    (False, True): "the score is lower",
    (False, False): "the score is higher",
    (True, True): "the detection is lost more often",
    (True, False): "the detection is lost less often",
}
"""By whether lost patches decide, and whether the animal matters more than its surroundings."""


class Answer(NamedTuple):
    sentence: str
    numbers: Sequence[str] = ()
    limit: str = ""
    is_warning: bool = False

    @property
    def text(self) -> str:
        lines = [self.sentence, *(f"- {line}" for line in self.numbers), self.limit]
        return "\n".join(filter(None, lines))


def answers(found: Findings) -> list[Answer]:
    """Warnings come first, and among them those of the scene test."""
    scene = list(_about_scene(found))
    rest = [
        *(_about_class(found, name) for name in found.classes),
        *(one for one in scene if not one.is_warning),
        *map(_about_labels, found.scorecards),
        _about_fills(found),
        *(_about_groups(found, column) for column in _compared_columns(found)),
        _about_sample(found),
    ]
    return [one for one in scene if one.is_warning] + sorted(rest, key=lambda a: not a.is_warning)


class _Effect(NamedTuple):
    """What one fill shows about one class."""

    text: str
    deciding: Estimate
    """The comparison of animal and surroundings that a verdict rests on."""
    is_by_loss: bool
    """Whether that compares how often the detection was lost, and not its score."""
    is_often_outside: bool


def _effect(found: Findings, name: str, fill: str) -> _Effect | None:
    def estimate(measure: str, analysis: str = "mean") -> Estimate | None:
        one = found.summary.get(Topic(analysis, name, fill, measure))
        return None if one is None or one.estimate is None else one

    def mean(measure: str) -> float | None:
        return found.summary[Topic("mean", name, fill, measure)].estimate

    gap, lost = (estimate(one, "animal_vs_surroundings") for one in ("difference", "animal_lost"))
    parts, deciding = [], gap
    if gap is not None:
        parts.append(
            f"the score fell by {mean('animal_delta'):z.3f} on the animal and "
            f"{mean('surroundings_delta'):z.3f} around it, a difference of {gap.text()}"
        )
    if lost is not None:
        parts.append(
            f"the detection was lost, and has no score, for {mean('animal_lost'):.0%} of the "
            f"patches on the animal and {mean('surroundings_lost'):.0%} of those around it, a "
            f"difference of {lost.text('z.0%')}"
        )
        # Losing the detection is the larger effect, so the remaining scores cannot overrule it.
        if gap is None or lost.sign or _direction(lost) not in (0, _direction(gap)):
            deciding = lost
    if deciding is None:
        return None
    maps = found.maps_of(name, fill)
    if outside := sum(bool(row.mostly_outside) for row in maps):
        parts.append(f"most of the effect lay outside the box in {outside} of {len(maps)} maps")
    text = f"With the {fill} fill, {'; '.join(parts)}."
    return _Effect(text, deciding, deciding is lost, outside >= _MANY_OUTSIDE * len(maps))


def _direction(found: Estimate) -> int:
    """The sign of the estimate itself, whatever its interval."""
    value = found.estimate or 0
    return (value > _NOTHING) - (value < -_NOTHING)


def _about_class(found: Findings, name: str) -> Answer:
    effects = list(filter(None, (_effect(found, name, fill) for fill in found.record.fills)))
    if not effects:
        return Answer(
            f"For {name}, the animal could not be compared with its surroundings.",
            limit="No map has patches both on the animal and clear of its box.",
            is_warning=True,
        )
    gaps = [effect.deciding for effect in effects]
    if any(gap.low is None for gap in gaps):
        start, signs = f"In the sampled detections of {name},", set(map(_direction, gaps))
    else:
        start, signs = f"For {name},", {gap.sign for gap in gaps}
    sentence = f"{start} it is unclear whether the animal matters more than what is near it."
    if signs in ({1}, {-1}):
        changes = dict.fromkeys(_CHANGES[one.is_by_loss, signs == {1}] for one in effects)
        sentence = (
            f"{start} {' or '.join(changes)} with part of the animal hidden than with part of its "
            "surroundings hidden."
        )
    if is_outside := any(effect.is_often_outside for effect in effects):
        sentence = f"In many detections of {name}, most of the effect lies outside the box."
    most = max(gaps, key=lambda gap: gap.n_events)
    limit = (
        f"These are means for one hidden patch, from {counted(most.n_events, 'detection')} in "
        f"{counted(most.n_units, 'unit')}{_why_no_interval(gaps)}. They miss evidence that is "
        f"spread out, or that lies beyond {found.record.options.context_scale:g} times the box."
    )
    return Answer(sentence, [one.text for one in effects], limit, is_outside or signs == {-1})


def _why_no_interval(estimates: Sequence[Estimate]) -> str:
    reasons = dict.fromkeys(one.method for one in estimates if one.low is None)
    return f" ({'; '.join(reasons)})" if reasons else ""


def _about_scene(found: Findings) -> Iterator[Answer]:
    if found.scene is None:
        yield Answer(
            "The scene test was skipped.",
            limit="So nothing here shows that the class is independent of the scene.",
        )
        return
    gaps = [gap for test in TESTS for gap in found.scene.telling(test)]
    dependent = [gap for gap in gaps if gap.depends]
    # The host test changes everything at once, so it adds nothing to a cause that has been found.
    for gap in [one for one in dependent if one.over_frames.test != "host"] or dependent:
        yield _dependence(gap)
    if others := [gap for gap in gaps if not gap.depends]:
        yield _no_dependence(others)


def _subject(gap: SceneGap) -> str:
    name = gap.over_frames.behavior_class
    return "the class" if name == ALL else f"the class {name}"


def _interval(gap: SceneGap) -> str:
    """The gap with its interval over units, or else over frames."""
    row, over = gap.over_units, counted(gap.n_units, "unit")
    if row.gap is None:
        row, over = gap.over_frames, "the tested frames"
    return f"{row.gap:z.2f} (95% interval {row.gap_low:z.2f} to {row.gap_high:z.2f} over {over})"


def _dependence(gap: SceneGap) -> Answer:
    row, holds_over_units = gap.over_frames, gap.over_units.verdict == "depends"
    start = "For this model," if holds_over_units else "In the tested frames,"
    test = next(name for name in TESTS if name == row.test)
    hint = ": the model may be counting animals" if test == "company" else ""
    limit = "Whether that is a fault is yours to judge."
    if test == "company":
        limit = "Whether that is a fault is yours to judge: company rightly matters to courtship."
    if not holds_over_units:
        limit = f"These units do not establish it for other recordings. {limit}"
    numbers = (
        f"Pasted {TESTS[test]}, animals kept their class in {row.kept_like:.0%} of trials when the "
        f"host had the same class, and in {row.kept_unlike:.0%} when it had another: a gap of "
        f"{_interval(gap)}, from {counted(row.n_animals, 'animal')}."
    )
    sentence = f"{start} {_subject(gap)} depends on {CAUSES[test]}{hint}."
    return Answer(sentence, [numbers], limit, is_warning=True)


def _no_dependence(gaps: Sequence[SceneGap]) -> Answer:
    causes, numbers = defaultdict(list), []
    for gap in gaps:
        row = gap.over_frames
        causes[row.verdict].append(next(CAUSES[test] for test in TESTS if test == row.test))
        if row.gap is not None:
            numbers.append(f"{row.test.capitalize()}: a gap of {_interval(gap)}.")
    subject = _subject(gaps[0])
    starts = {
        "no_sign": f"In the tested frames, there is no sign that {subject} depends on",
        "unclear": f"It is unclear whether {subject} depends on",
        "not_tested": f"It could not be tested whether {subject} depends on",
    }
    sentences = [
        f"{start} {listed(causes[verdict], joint='or')}."
        for verdict, start in starts.items()
        if verdict in causes
    ]
    limits = list(dict.fromkeys(filter(None, (gap.over_frames.reason for gap in gaps))))
    if numbers:
        limits.append(
            "Animals were pasted into scenes of their own class and of another, and the gap is how "
            "much more often they kept their class in the first. Any gap within an interval "
            "remains possible, and the test sees only what differs between these scenes."
        )
    return Answer(" ".join(sentences), numbers, " ".join(limits))


def _about_labels(card: SavedScorecard) -> Answer:
    whole = card.most_telling
    sentence = (
        f"On {counted(whole.n_frames, f'{SPLIT_WORDS[whole.split]} frame')} of {card.source}, the "
        f"model finds {whole.n_right} of {counted(whole.n_labels, 'label')}, and {whole.n_right} "
        f"of its {counted(whole.n_detections, 'detection')} are right."
    )
    return Answer(sentence, card.lines, card.limit)


def _about_fills(found: Findings) -> Answer:
    fills, weak, removed = found.record.fills, [], []
    for fill in fills:
        own = {name: found.maps_of(name, fill) for name in found.classes}
        counts = {name: sum(bool(row.fill_removes) for row in own[name]) for name in own}
        removed.append(f"{fill} removed {sum(counts.values())} of {sum(map(len, own.values()))}")
        weak += [
            f"{name} under {fill}" for name in own if counts[name] < _MUST_REMOVE * len(own[name])
        ]
    numbers = [f"With the whole box hidden, {listed(removed, len(fills))} detections."]
    compared = {
        topic: one
        for topic, one in found.summary.items()
        if (topic.analysis, topic.measure) == ("fill_vs_fill", "animal_delta")
        and one.estimate is not None
    }
    if compared:
        named = [
            f"{one.text()} for {topic.behavior_class}"
            + (f" ({topic.baseline})" if len(fills) > 2 else "")
            for topic, one in compared.items()
        ]
        which = " minus ".join(fills) if len(fills) == 2 else "one fill minus another"
        numbers.append(f"The fall on the animal, {which}, is {listed(named, _NAMED_COMPARISONS)}.")
    limit = "A fall is measured against its fill, so always name the fill with it."
    if weak:
        sentence = f"Not every fill removes the animal for this model: {listed(weak)}."
        limit = "Those maps may miss what the score depends on, and understate the animal's part."
        return Answer(sentence, numbers, limit, is_warning=True)
    sentence = f"The fills {listed(fills, len(fills))} remove the animal for this model"
    if any(one.sign for one in compared.values()):
        sentence += ", but the size of the effect depends on the fill"
    return Answer(f"{sentence}.", numbers, limit)


def _compared_columns(found: Findings) -> list[str]:
    return list(dict.fromkeys(topic.column for topic in found.summary if topic.column))


def _about_groups(found: Findings, column: str) -> Answer:
    corrected = adjusted_p_values(found.summary)
    compared = {
        topic: one
        for topic, one in found.summary.items()
        if (topic.analysis, topic.column) == ("group_vs_group", column)
    }
    tested = {topic: p for topic in compared if (p := corrected[topic]) is not None}
    if not tested:
        reasons = dict.fromkeys(one.method for one in compared.values())
        why = "; ".join(reasons) or "no class was found in two groups"
        return Answer(f"The groups of {column} could not be compared.", limit=f"The reason: {why}.")
    clear = [topic for topic, p in tested.items() if p < _SIGNIFICANT]
    numbers = [
        f"For {topic.behavior_class} with the {topic.baseline} fill, "
        f"{_first_minus_second(topic)} is "
        f"{compared[topic].text()}; adjusted p {tested[topic]:.2g}."
        for topic in sorted(tested, key=tested.__getitem__)[:_NAMED_COMPARISONS]
    ]
    limit = "Compared is the fall on the animal minus that around it."
    if len(compared) > len(numbers):
        limit += f" These are the clearest of {len(compared)} comparisons."
    if clear:
        classes = listed(list(dict.fromkeys(topic.behavior_class for topic in clear)))
        sentence = f"For {classes}, the animal's effect differs by {column}."
        return Answer(sentence, numbers, f"{limit} The groups may differ in other ways too.")
    sentence = f"The animal's effect was not shown to differ by {column}."
    return Answer(sentence, numbers, f"{limit} This does not show that the groups are alike.")


def _first_minus_second(topic: Topic) -> str:
    """A group that is a mere number gets its column's name, as in day 1."""
    names = (f"{topic.column} {one}" if one[0].isdigit() else one for one in topic.groups)
    return " minus ".join(names)


def _about_sample(found: Findings) -> Answer:
    sentence = (
        f"The maps rest on {counted(found.n_detections, 'detection')} in "
        f"{counted(found.n_units, 'unit')}"
    )
    has_few = found.n_units < FEWEST_UNITS
    sentence += f", too few for an interval, which needs {FEWEST_UNITS} units." if has_few else "."
    codes = Counter(row.status for row in found.rows if row.status != "ok")
    why = f" ({', '.join(f'{n} {code}' for code, n in codes.items())})" if codes else ""
    n_lost, n_patches = found.patch_counts
    numbers = (
        f"Of {counted(len(found.rows), 'map')}, {found.n_failed} failed{why}. Of {n_patches:,} "
        f"patches, {n_lost:,} have no score."
    )
    if absent := [name for name in found.record.classes if name not in found.classes]:
        numbers += f" No detection of {listed(absent, joint='or')} was found."
    if found.scene is not None:
        numbers += (
            f" The scene test's controls left out {found.scene.n_left_out} of "
            f"{counted(found.scene.n_sampled, 'animal')}."
        )
    has_failed = found.n_failed > _MANY_FAILED * len(found.rows)
    return Answer(sentence, [numbers], " ".join(found.record.units.notes), has_failed)


def notes(found: Findings) -> list[str]:
    """What else a careful reader should know."""
    sentences = list(found.record.notes)
    for column in found.record.units.columns:
        if (count := len(group_values(found.rows, column))) > MOST_GROUPS:
            sentences.append(f"The column {column} has {count} values, so it was not compared.")
    events = [event for own in found.events.values() for event in own]
    failures = {one.row.error_code: one.row.message for one in reversed(events) if not one.ok}
    sentences += [f"The first map that failed as {code}: {why}" for code, why in failures.items()]
    if count := sum(one.ok and one.row.noop_delta != 0 for one in events):
        sentences.append(
            f"The noop control failed in {counted(count, 'map')}: the model gave another score for "
            "an unchanged frame, so small values of Δ may be noise."
        )
    return sentences
