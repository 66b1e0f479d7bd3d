"""The report's answers: each a plain sentence, with its numbers and with its limit."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from napari_yoru_explain.export.wording import counted, listed
from napari_yoru_explain.studies.report.analysis import (
    MOST_GROUPS,
    Topic,
    adjusted_p_values,
    group_values,
)
from napari_yoru_explain.studies.report.findings import Findings
from napari_yoru_explain.studies.report.scene_results import SceneGap
from napari_yoru_explain.studies.scene.result import CAUSES
from napari_yoru_explain.studies.scene.rows import ALL, TESTS
from napari_yoru_explain.studies.statistics import FEWEST_UNITS, Estimate

_MUST_REMOVE = 0.8  # of a class's detections, for a fill to count as removing the animal
_MANY_OUTSIDE = 1 / 3  # of a class's maps
_SIGNIFICANT = 0.05
_NAMED_COMPARISONS = 4


class Answer(NamedTuple):
    sentence: str
    numbers: str = ""
    limit: str = ""
    is_warning: bool = False

    @property
    def text(self) -> str:
        return " ".join(filter(None, (self.sentence, self.numbers, self.limit)))


def answers(found: Findings) -> list[Answer]:
    """Warnings come first."""
    everything = [
        *(_about_class(found, name) for name in found.classes),
        *_about_scene(found),
        _about_fills(found),
        *(_about_groups(found, column) for column in _compared_columns(found)),
        _about_sample(found),
    ]
    warnings = [one for one in _about_scene(found) if one.is_warning]
    rest = (one for one in everything if one not in warnings)
    return warnings + sorted(rest, key=lambda one: not one.is_warning)


def _about_class(found: Findings, name: str) -> Answer:
    def by_fill(analysis: str, measure: str) -> dict[str, Estimate]:
        own = {f: found.summary.get(Topic(analysis, name, f, measure)) for f in found.record.fills}
        return {fill: one for fill, one in own.items() if one and one.estimate is not None}

    gaps, lost = (by_fill("animal_vs_surroundings", one) for one in ("difference", "animal_lost"))
    if not gaps and not lost:
        return Answer(
            f"For {name}, the animal could not be compared with its surroundings.",
            "No map has patches both on the animal and clear of its box.",
            is_warning=True,
        )
    animal, around = by_fill("mean", "animal_delta"), by_fill("mean", "surroundings_delta")
    numbers = [
        f"Under {fill}, the score fell by {animal[fill].estimate:z.3f} on the animal and "
        f"{around[fill].estimate:z.3f} around it: difference {gap.text()}."
        for fill, gap in gaps.items()
    ]
    lost_on, lost_around = by_fill("mean", "animal_lost"), by_fill("mean", "surroundings_lost")
    numbers += [
        f"Under {fill}, the detection was lost for {lost_on[fill].estimate:.0%} of the patches on "
        f"the animal and {lost_around[fill].estimate:.0%} of those around it; these have no score."
        for fill in lost
    ]
    maps = {fill: found.maps_of(name, fill) for fill in found.record.fills}
    outside = {fill: sum(bool(row.mostly_outside) for row in own) for fill, own in maps.items()}
    numbers += [
        f"Under {fill}, most of the effect lay outside the box in {count} of "
        f"{counted(len(maps[fill]), 'map')}."
        for fill, count in outside.items()
        if count
    ]
    # Where patches were lost, losing the detection is the larger effect, so it decides.
    deciding = list((gaps | lost).values())
    sentence, is_warning = _verdict(
        name,
        deciding,
        lowers=all((one.estimate or 0) > 0 for fill, one in animal.items() if fill not in lost),
    )
    if any(count and count >= _MANY_OUTSIDE * len(maps[fill]) for fill, count in outside.items()):
        sentence = f"For {name}, much of what the score depends on lies outside the animal's box."
        is_warning = True
    most = max(deciding, key=lambda one: one.n_events)
    limit = (
        f"These are means for one hidden patch, from {counted(most.n_events, 'detection')} in "
        f"{counted(most.n_units, 'unit')}{_why_no_interval(deciding)}. They miss evidence that is "
        f"spread out, or that lies beyond {found.record.options.context_scale:g} times the box."
    )
    return Answer(sentence, " ".join(numbers), limit, is_warning)


def _verdict(name: str, gaps: Sequence[Estimate], *, lowers: bool) -> tuple[str, bool]:
    """What all fills agree on, and whether that is a warning."""
    if all(one.low is None for one in gaps):
        start = f"In the sampled detections of {name},"
        signs = {((one.estimate or 0) > 0) - ((one.estimate or 0) < 0) for one in gaps}
    else:
        start, signs = f"For {name},", {one.sign for one in gaps}
    if signs == {1} and lowers:
        return (
            f"{start} hiding part of the animal costs more score than hiding what is near it.",
            False,
        )
    if signs == {-1}:
        return (
            f"{start} hiding part of the animal costs less score than hiding what is near it.",
            True,
        )
    return f"{start} it is unclear whether the animal matters more than what is near it.", False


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
        limit = f"There are too few units to say that this holds for other recordings. {limit}"
    return Answer(
        f"{start} {_subject(gap)} depends on {CAUSES[test]}{hint}.",
        f"Pasted {TESTS[test]}, animals kept their class in {row.kept_like:.0%} of trials when the "
        f"host had the same class, and in {row.kept_unlike:.0%} when it had another: a gap of "
        f"{_interval(gap)}, from {counted(row.n_animals, 'animal')}.",
        limit,
        is_warning=True,
    )


def _no_dependence(gaps: Sequence[SceneGap]) -> Answer:
    causes, numbers = defaultdict(list), []
    for gap in gaps:
        row = gap.over_frames
        causes[row.verdict].append(next(CAUSES[test] for test in TESTS if test == row.test))
        if row.gap is not None:
            numbers.append(f"{row.test} {_interval(gap)}")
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
        limits.append("The test sees only what differs between these scenes.")
    start = "Animals were pasted into scenes of their own class and of another. The gap in how "
    text = f"{start}often they kept their class was: {'; '.join(numbers)}." if numbers else ""
    return Answer(" ".join(sentences), text, " ".join(limits))


def _about_fills(found: Findings) -> Answer:
    fills, weak, removed = found.record.fills, [], []
    for fill in fills:
        own = {name: found.maps_of(name, fill) for name in found.classes}
        counts = {name: sum(bool(row.fill_removes) for row in own[name]) for name in own}
        removed.append(f"{fill} removed {sum(counts.values())} of {sum(map(len, own.values()))}")
        weak += [
            f"{name} under {fill}" for name in own if counts[name] < _MUST_REMOVE * len(own[name])
        ]
    numbers = f"With the whole box hidden, {listed(removed, len(fills))} detections."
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
        numbers += f" The fall on the animal, {which}, is {listed(named, _NAMED_COMPARISONS)}."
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
    named = [
        f"{topic.behavior_class} under {topic.baseline}, {' minus '.join(topic.groups)}: "
        f"{compared[topic].text()}, adjusted p {tested[topic]:.2g}"
        for topic in sorted(tested, key=tested.__getitem__)[:_NAMED_COMPARISONS]
    ]
    more = f" The tables have all {len(compared)}." if len(compared) > len(named) else ""
    numbers = f"Compared is the fall on the animal minus that around it. {'; '.join(named)}.{more}"
    if clear:
        classes = listed(list(dict.fromkeys(topic.behavior_class for topic in clear)))
        sentence = f"For {classes}, the animal's effect differs between the groups of {column}."
        return Answer(
            sentence, numbers, "Anything else that differs between them may be the cause."
        )
    sentence = f"No difference was shown between the groups of {column}."
    return Answer(sentence, numbers, "That does not show that they are alike: see the intervals.")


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
    has_failed = found.n_failed > (1 - _MUST_REMOVE) * len(found.rows)
    return Answer(sentence, numbers, " ".join(found.record.units.notes), has_failed)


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
