"""Events in words: captions, legends and summaries."""

import math
from collections.abc import Sequence

from napari_yoru_explain.core.outcomes import STATUSES, Outcome, Status, is_counted
from napari_yoru_explain.core.settings import Settings, size_text
from napari_yoru_explain.core.vocabulary import DELTA_TITLES, METHODS, DeltaKind
from napari_yoru_explain.store.event import Event, State
from napari_yoru_explain.store.header import Header

CANDIDATE_ONLY = (
    "Only the fixed candidate's Δ was measured, so a drop may be a hand-over to a neighbouring "
    "candidate, with the animal reported as before."
)


def kind_shown(default: DeltaKind | None, name: str | None) -> DeltaKind | None:
    """Which Δ the named map holds, for an event whose default map holds `default`."""
    return "candidate" if default == "reported" and name == "delta_map" else default


def legend(settings: Settings, kind: DeltaKind | None) -> str:
    """What a map's values are."""
    if kind is None:
        return f"{METHODS[settings.method].title} of {settings.score_text}"
    return f"{DELTA_TITLES[kind]} {settings.score_text}, {settings.baseline_text}"


def caption(event: Event, header: Header, name: str | None = None) -> str:
    """How the named map, or the default one, was made, and what a reader must know about it."""
    row, settings = event.row, header.settings
    kind = kind_shown(event.delta_kind, name)
    parts = [f"{event.method.title} of {event.detection.label} on {place(event)}"]
    parts += [f"model {header.model_name}", f"score {settings.score_text}"]
    if kind is None:
        parts.append(f"layer {row.gradcam_layer}")
    else:
        patch, stride = _patches(event, settings)
        parts += [DELTA_TITLES[kind], f"baseline {settings.baseline_text}"]
        parts += [f"patch {patch}", f"stride {stride}", f"identity mode {row.identity_mode}"]
        if event.n_lost:
            parts.append(f"{counted(event.n_lost, 'patch')} with no score (green)")
        if kind != event.delta_kind:
            parts.append(f"{counted(row.n_handed_over or 0, 'hand-over')} (hatched)")
    return " ".join([f"{'; '.join(parts)}.", *notes(event)])


def place(event: Event) -> str:
    return event.row.image_name or f"frame {event.frame_index}"


def _patches(event: Event, settings: Settings) -> tuple[str, str]:
    row = event.row
    if row.patch_height_px and row.patch_width_px and row.stride_y_px and row.stride_x_px:
        sizes = (row.patch_height_px, row.patch_width_px), (row.stride_y_px, row.stride_x_px)
    elif settings.patch_fraction is not None:
        return f"{settings.patch_fraction:g} of the box", f"{settings.stride_fraction or 'half'}"
    else:
        sizes = settings.patch_size, settings.stride
    return f"{size_text(sizes[0])} px", f"{size_text(sizes[1])} px"


def notes(event: Event) -> list[str]:
    """The sentences that must go wherever the event's map or numbers go."""
    row = event.row
    found = [row.candidate_reason, row.message, row.arena_note]
    if row.noop_delta and "noop" not in (row.message or ""):
        found.append(f"The noop control failed: its Δ is {row.noop_delta:.3g}, not 0.")
    if event.ok and event.delta_kind == "candidate" and not event.is_miss:
        found.append(CANDIDATE_ONLY)
    return [text for text in found if text]


def number(value: float | None, form: str = ".4g") -> str:
    return "not scored" if value is None or math.isnan(value) else format(value, form)


def summary(event: Event, name: str | None = None) -> dict[str, str]:
    """Labelled lines about an event's named map, or its default one."""
    row = event.row
    if event.state is State.MAP_MISSING:
        return {"No map": "Its map file is missing."}
    if not event.ok:
        return {row.status.capitalize(): row.message or row.error_code or ""}
    lines = {"Score": f"{number(row.reference_score)} ({row.score_type})"}
    if (kind := kind_shown(event.delta_kind, name)) is not None:
        lines |= {"Map": DELTA_TITLES[kind], **_effect_lines(event, kind), **_patch_lines(event)}
    else:
        lines["Layer"] = f"{row.gradcam_layer}, stride {number(row.gradcam_stride)}"
        lines["In the box"] = f"{number(row.cam_in_box_fraction, '.0%')} of the map"
    if found := notes(event):
        lines["Note"] = " ".join(found)
    return lines


def _effect_lines(event: Event, kind: DeltaKind) -> dict[str, str]:
    row = event.row
    largest, least = row.delta_score, row.delta_min
    means = row.in_box_mean_delta, row.out_box_mean_delta
    if kind == "reported":
        largest, least = row.reported_delta_score, row.reported_delta_min
        means = row.in_box_mean_reported_delta, row.out_box_mean_reported_delta

    def change(delta: float | None, sign: int) -> str:
        if delta is None or row.reference_score is None:
            return number(delta)
        if sign * delta <= 0:
            return "none"
        left = row.reference_score - delta
        return f"{abs(delta):.4g}, to {'under 0.0001' if 0 < left < 1e-4 else format(left, '.4g')}"

    lines = {"Largest drop": change(largest, 1)}
    if event.n_lost:  # those patches did more than any that has a Δ
        lines["Largest drop"] += f"; {counted(event.n_lost, 'patch')} left no score"
    if event.is_miss or (least is not None and -least > (largest or 0)):
        lines["Largest rise"] = change(least, -1)
    inside, outside = (number(mean, ".2g") for mean in means)
    lines["Mean Δ"] = f"{inside} in the box, {outside} outside"
    if row.silhouette_px is not None:
        name = "reported_delta" if kind == "reported" else "delta"
        on, off = (number(row[f"{side}_animal_mean_{name}"], ".2g") for side in ("on", "off"))
        lines["Silhouette"] = f"mean Δ {on} on the animal, {off} off it"
    return lines


def _patch_lines(event: Event) -> dict[str, str]:
    row = event.row
    controls = [f"Unchanged frame: Δ {number(row.noop_delta)}."]
    if row.baseline_removes is not None:
        controls.append(f"Box hidden: {'not' if row.baseline_removes else 'still'} detected.")
    counts = [f"{count} {one.word}" for one in STATUSES if (count := row[f"n_{one.word}"])]
    if row.n_handed_over:
        counts.append(f"in {row.n_handed_over} a neighbouring candidate took over")
    return {"Controls": " ".join(controls), "Patches": ", ".join(counts)}


def one_line(event: Event) -> str:
    row, lines = event.row, summary(event)
    shown = [
        f"{label.lower()} {lines[label]}"
        for label in ("Largest drop", "Largest rise", "In the box")
        if label in lines
    ]
    if row.cached_from:
        shown.append(f"reused from {row.cached_from}")
    which = f"{row.event_id}, {place(event)}, {event.detection.label}"
    kind = f"{lines['Map']}, " if "Map" in lines else ""
    return " ".join([f"{which}: {kind}{'; '.join(shown) or row.status}.", *notes(event)])


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith(("ch", "ss")) else "s"
    return f"{count:,} {noun}{ending}"


def listed(names: Sequence[str], most: int = 5, *, joint: str = "and") -> str:
    """As in "a, b and c". Of a long list, only the first are named."""
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else list(names)
    return f" {joint} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def outcome_text(outcome: Outcome, reference: float | None, *, include_ambiguous: bool) -> str:
    """What one changed frame did to the target, in a few lines."""
    is_fixed, is_reported = outcome.status is Status.OK, not math.isnan(outcome.reported_score)
    score = outcome.reported_score if is_reported else outcome.perturbed_score
    if not is_counted(outcome.status, include_ambiguous):
        score = math.nan
    title = "Reported score" if is_reported else "Candidate's score" if is_fixed else "Score"
    lines = [f"Status: {outcome.status.word}", f"{title}: {number(score)}"]
    if reference is not None and not math.isnan(score):
        lines.append(f"Δ: {reference - score:.3g}")
    if outcome.handed_over == 1:
        lines.append(f"A neighbour took over from the candidate ({outcome.perturbed_score:.3g})")
    elif outcome.redetected == 0 and is_fixed:
        lines.append("No longer detected")
    elif not math.isnan(outcome.iou):
        lines.append(f"Box IoU: {outcome.iou:.2f}")
    return "\n".join(lines)
