"""Make a report in the background."""

from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.settings import Filter, ReportOptions
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.project import Project
from napari_yoru_explain.viewer.actions.actions import Actions
from napari_yoru_explain.viewer.actions.workers import Job

if TYPE_CHECKING:
    from napari_yoru_explain.studies.orientations import Head
    from napari_yoru_explain.studies.report.making import News
    from napari_yoru_explain.studies.report.writing import Report


def make_report(
    actions: Actions,
    options: ReportOptions,
    on_made: Callable[["Report"], object],
    *,
    every_video: bool,
    units: Path | None,
    heads: Sequence["Head"],
) -> None:
    """Of the open source, or of every video around it. Asking again goes on with a stopped one."""
    actions.catch_up()
    state = actions.state
    asked, scene = state.snapshot(), state.require_scene()
    table, reading = scene.file if scene.use_file else None, state.source_options.options()

    def work() -> Generator["News | Report", None, "Report"]:
        from napari_yoru_explain.studies.report.making import plan_report, report_steps

        sources = _videos_around(asked.frames) if every_video else [asked.frames]
        plan = plan_report(
            asked.model.load(), sources, options, Filter(), reading, units=units, heads=heads
        )
        if table is not None:
            plan = plan.with_table(asked.frames, table)
        return (yield from report_steps(plan, runs=asked.runs_folder))

    def on_result(news: "News | Report") -> None:
        from napari_yoru_explain.studies.report.writing import Report

        if isinstance(news, str):
            messages.append(news)
            state.said.emit(" ".join(messages))
        elif isinstance(news, Report):
            state.said.emit(f"The report is in {news.folder}.")
            on_made(news)

    messages: list[str] = []
    actions.workers.queue(Job("Making the report", work(), on_result))


def _videos_around(frames: Frames) -> list[Path | Frames]:
    """The videos of the source's project, or else of its folder."""
    from napari_yoru_explain.studies.report.inputs import videos_in

    if frames.path is None or frames.kind == "layer":
        raise bad_setting("This source is no file, so no videos lie around it.")
    project = Project.around(frames.path)
    folder = project.folder if project else frames.path.parent
    if not (videos := videos_in(folder)):
        raise bad_setting(f"There are no videos in {folder}.")
    return [frames if video == frames.path else video for video in videos]
