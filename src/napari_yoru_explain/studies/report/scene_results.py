"""The saved scene test of a report, with its intervals made again over the report's units."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from napari_yoru_explain.sources.explain_project import read_json
from napari_yoru_explain.studies.report.analysis import Summary, Topic
from napari_yoru_explain.studies.saving import read_rows
from napari_yoru_explain.studies.scene.rows import ALL, AnimalRow, SummaryRow, TrialRow
from napari_yoru_explain.studies.scene.statistics import summarise
from napari_yoru_explain.studies.statistics import TOO_FEW, Estimate
from napari_yoru_explain.studies.units import Units


class SceneGap(NamedTuple):
    """One test's result for one class, or for all."""

    over_frames: SummaryRow
    """The test's own verdict, which describes the frames that it used."""
    over_units: SummaryRow
    n_units: int

    @property
    def depends(self) -> bool:
        return "depends" in (self.over_frames.verdict, self.over_units.verdict)

    @property
    def estimate(self) -> Estimate:
        frames, units = self.over_frames, self.over_units
        method = "jackknife or Jeffreys over units, whichever is wider"
        if units.gap is None:
            method = f"{TOO_FEW} among the animals and each kind of host"
        if frames.gap is None:
            method = frames.reason or "not tested"
        gap = frames.gap if units.gap is None else units.gap
        return Estimate(gap, self.n_units, frames.n_animals, method, units.gap_low, units.gap_high)


@dataclass(frozen=True)
class SceneResults:
    gaps: list[SceneGap]
    notes: list[str]
    n_sampled: int
    n_left_out: int
    n_trials: int
    hosts: int

    @classmethod
    def read(cls, folder: Path, units: Units, only_class: str | None) -> "SceneResults":
        animals = read_rows(folder, "scene_animals.csv", AnimalRow, "animal_id")
        trials = read_rows(folder, "scene.csv", TrialRow, "trial_id")
        own = read_rows(folder, "scene_summary.csv", SummaryRow, "test")
        unit_of = {
            (row.video_id, row.frame_index): units.of(row.video_id, row.image_name).unit_id
            for row in animals
        }
        again = summarise(trials, animals, {}, lambda *frame: unit_of[frame])
        gaps = []
        for frames, over_units in zip(own, again, strict=True):
            name = frames.behavior_class
            made = (t for t in trials if t.test == frames.test and name in (ALL, t.behavior_class))
            n_units = len({unit_of[trial.video_id, trial.frame_index] for trial in made})
            is_tested = frames.verdict != "not_tested"
            gaps.append(SceneGap(frames, over_units if is_tested else frames, n_units))
        shown = [gap for gap in gaps if gap.over_frames.behavior_class == only_class] or gaps
        record = read_json(folder / "scene.json")
        n_left_out = sum(row.left_out is not None for row in animals)
        hosts = record["options"]["hosts"]
        return cls(shown, record["notes"], len(animals), n_left_out, len(trials), hosts)

    def telling(self, test: str) -> list[SceneGap]:
        """The result for all classes, unless it would hide that one of them depends."""
        whole, *classes = (gap for gap in self.gaps if gap.over_frames.test == test)
        return [whole] if whole.depends else [gap for gap in classes if gap.depends] or [whole]

    @property
    def summary(self) -> Summary:
        return {
            Topic("scene", gap.over_frames.behavior_class, None, gap.over_frames.test): gap.estimate
            for gap in self.gaps
        }
