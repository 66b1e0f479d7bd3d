"""What the scene test found, as rows, pictures and plain sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_yoru_explain.core.frames import shape_of
from napari_yoru_explain.core.settings import SceneOptions
from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.methods.arena import ARENA_WORDS
from napari_yoru_explain.runs.arenas import is_recording
from napari_yoru_explain.sources.made_frames import MadeFrames
from napari_yoru_explain.store.header import Header
from napari_yoru_explain.studies.scene.arena_map import ArenaMap
from napari_yoru_explain.studies.scene.rows import ALL, TESTS, SummaryRow, TestName, TrialRow
from napari_yoru_explain.studies.scene.sampling import Animal, Survey
from napari_yoru_explain.studies.scene.trials import Trial

CAUSES = {
    "arena": "the arena",
    "place": "the place in the frame",
    "company": "the other animals in the frame",
    "host": "the scene as a whole",
}
_LEFT_OUT = {
    "no_silhouette": "could not be told from the floor",
    "still_detected": "still detected when removed",
    "not_restored": "not detected as before when put back",
    "failed": "made the detector fail",
}
_LISTED_SOURCES = 3


@dataclass(frozen=True, eq=False)
class SceneResult:
    header: Header
    """The model, the sources and the software, as a run records them."""
    options: SceneOptions
    survey: Survey
    animals: list[Animal]
    """All that were sampled, also those that the controls left out."""
    trials: list[Trial]
    summary: list[SummaryRow]
    untested: dict[str, str]
    """Why a test could give no verdict for any class."""
    arena_map: ArenaMap | None = None
    folder: Path | None = None
    """Where it is saved, if it is."""

    @property
    def rows(self) -> list[TrialRow]:
        return [trial.row for trial in self.trials]

    def summary_of(self, test: str, behavior_class: str = ALL) -> SummaryRow:
        by_name = {(row.test, row.behavior_class): row for row in reversed(self.summary)}
        return by_name[test, behavior_class]

    @property
    def dependences(self) -> list[TestName]:
        """The tests whose verdict is `depends`, for all classes together or for one."""
        found = {row.test for row in self.summary if row.verdict == "depends"}
        return [test for test in TESTS if test in found]

    def strongest_first(self) -> list[Trial]:
        """Trials that lost the class lead, and among them those that show a dependence."""
        found = self.dependences

        def order(trial: Trial) -> tuple[object, ...]:
            row = trial.row
            shows = row.kept is False and row.host_kind == "unlike" and row.test in found
            return shows, shows and row.test != "host", trial.strength

        return sorted(self.trials, key=order, reverse=True)

    @property
    def findings(self) -> list[str]:
        """What each test found, dependences first."""
        if len(self.untested) == len(TESTS) and len(set(self.untested.values())) == 1:
            return [f"Not tested. {self.untested['host']}", *self._with_like_hosts()]
        found, sentences = self.dependences, []
        for test in sorted(TESTS, key=lambda test: test not in found):
            for row in self._telling(test):
                name = "" if row is self.summary_of(test) else f" {row.behavior_class}"
                sentences.append(_finding(test, row, f"the class{name}"))
            if test == "arena" and self.arena_map is not None:
                sentences.append(self.arena_map.text)
        return sentences

    @property
    def in_brief(self) -> str:
        """The model's name, and a short line for each test."""
        lines = [f"Model {self.header.model_name}"]
        for test in TESTS:
            for row in self._telling(test):
                whose = "" if row is self.summary_of(test) else f" for {row.behavior_class}"
                gap = "" if row.gap is None else f", gap {row.gap:z.2f} ({_interval(row)})"
                lines.append(f"{test.capitalize()}: {row.verdict.replace('_', ' ')}{whose}{gap}")
        reasons = (self.summary_of(test).reason for test in TESTS)
        return "\n".join([*lines, *dict.fromkeys(filter(None, reasons))])

    def _telling(self, test: TestName) -> list[SummaryRow]:
        """The row of all classes, unless it would hide that one of them depends."""
        whole, *classes = (row for row in self.summary if row.test == test)
        dependent = [row for row in classes if row.verdict == "depends"]
        return [whole] if whole.verdict == "depends" or not dependent else dependent

    def _with_like_hosts(self) -> list[str]:
        rows = {test: self.summary_of(test) for test in TESTS}
        kept = [
            f"{row.n_like_kept} of {row.n_like} times {TESTS[test]}"
            for test, row in rows.items()
            if row.n_like
        ]
        start = "With hosts of their own class, animals kept it"
        return [f"{start} {', '.join(kept)}. Pasting alone may explain a loss."] if kept else []

    @property
    def notes(self) -> list[str]:
        """How it was measured, and what it cannot show."""
        sentences = [*self._sample_notes(), *self._arena_notes()]
        if failed := [trial.row.message for trial in self.trials if trial.row.kept is None]:
            sentences.append(f"{counted(len(failed), 'trial')} failed. {failed[0]}")
        if not self.trials:
            return sentences
        frames = Counter(source for source, _ in {one.frame_id for one in self.animals})
        if any(is_recording(one.frames) and frames[one.row.video_id] > 1 for one in self.animals):
            sentences.append(
                "Frames of one video show the same individuals and arena, so the intervals "
                "describe the tested videos and no others."
            )
        sentences.append(
            "A like host had the animal's class, and an unlike host another. The test sees only "
            "what differs between these hosts, and not what is cut out with the animal, such as "
            "its light. Whether a dependence is a fault is yours to judge: company rightly "
            "matters to a courtship class."
        )
        return sentences

    def _sample_notes(self) -> Iterator[str]:
        survey = self.survey
        classes = Counter(one.row.behavior_class for one in self.animals)
        listed = ", ".join(f"{count} {name}" for name, count in classes.items())
        searched = counted(len(survey.detections) + len(survey.copies), "frame")
        if len(survey.sources) > 1:
            searched += f" of {len(survey.arenas)} of the {len(survey.sources)} sources"
        yield (
            f"The sample has {counted(len(self.animals), 'animal')} from a search of {searched}"
            + (f": {listed}." if listed else ".")
        )
        reasons = Counter(one.row.left_out for one in self.animals if one.row.left_out)
        if reasons:
            why = ", ".join(f"{count} {_LEFT_OUT[reason]}" for reason, count in reasons.items())
            yield f"The controls left out {reasons.total()}: {why}."
        elif self.animals:
            yield "Each was not detected when removed, and was detected again when put back."
        if survey.copies:
            yield f"Exact copies of a frame were passed over: {len(survey.copies)}."
        if survey.unreadable:
            count = counted(len(survey.unreadable), "frame")
            yield f"{count} could not be read. {survey.unreadable[0]}"

    def _arena_notes(self) -> Iterator[str]:
        kinds = Counter(one.scene.arena.kind for one in self.animals)
        for kind, count in kinds.items():
            whose = "" if len(kinds) == 1 else f" for {counted(count, 'animal')}"
            yield f"The empty arena is {ARENA_WORDS[kind]}{whose}."
        remarks: dict[str, dict[str, None]] = {}
        arenas = [(self.survey.sources[place], one) for place, one in self.survey.arenas.items()]
        given = [(one.frames, one.scene.arena) for one in self.animals]
        for frames, arena in arenas + [pair for pair in given if pair[1].kind == "given"]:
            if arena.remark:
                remarks.setdefault(arena.remark, {})[frames.name] = None
        for remark, names in remarks.items():
            more = [f"{len(names) - _LISTED_SOURCES} more"] if len(names) > _LISTED_SOURCES else []
            yield f"{', '.join([*list(names)[:_LISTED_SOURCES], *more])}: {remark}"

    @property
    def text(self) -> str:
        return "\n".join([*self.findings, "", " ".join(self.notes)])


def _interval(row: SummaryRow) -> str:
    return f"{row.gap_low:z.2f} to {row.gap_high:z.2f}"


def _finding(test: TestName, row: SummaryRow, subject: str) -> str:
    cause = CAUSES[test]
    if row.verdict == "not_tested":
        return f"Not tested: whether {subject} depends on {cause}. {row.reason}"
    start = {
        "depends": f"For this model, {subject} depends on {cause}.",
        "no_sign": f"There is no sign that {subject} depends on {cause}.",
        "unclear": f"It is unclear whether {subject} depends on {cause}.",
    }[row.verdict]
    text = (
        f"{start} {TESTS[test].capitalize()}, animals kept it in {row.kept_like:.0%} of trials "
        f"with like hosts and {row.kept_unlike:.0%} with unlike hosts (gap {row.gap:z.2f}, 95% "
        f"interval {_interval(row)}, {counted(row.n_animals, 'animal')})."
    )
    if row.verdict == "depends":
        text += (
            f" Of {counted(row.n_unlike, 'trial')} with unlike hosts, "
            f"{row.n_unlike_class_changed} gave another class and {row.n_unlike_not_detected} no "
            "detection."
        )
    return f"{text} {row.reason}" if row.reason else text


def frames_of(trials: Sequence[Trial]) -> MadeFrames:
    """The trials' pictures as a source, which can be shown and explained like any other."""
    shapes = [shape_of(trial.transplant.floor) for trial in trials]
    return MadeFrames("scene trials", shapes, lambda index: trials[index].picture())
