"""Events in words: captions, legends and summaries."""

from collections.abc import Mapping
from typing import Any

from napari_yoru_explain.core.outcomes import STATUSES, Outcome
from napari_yoru_explain.core.settings import Settings, size_text
from napari_yoru_explain.core.vocabulary import METHODS
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.header import Header


def legend(settings: Settings) -> str:
    """What a map's values are."""
    if settings.method == "occlusion":
        return f"Δ {settings.score_text}, {settings.baseline_text}"
    return f"{METHODS[settings.method].title} of {settings.score_text}"


def caption(event: Event, header: Header) -> str:
    row, settings = event.row, header.settings
    parts = [
        f"{METHODS[row['method']].title} of {event.detection.label} on frame {event.frame_index}"
    ]
    parts += [f"model {header.model_name}", f"score {settings.score_text}"]
    if row["method"] == "occlusion":
        parts += [
            f"baseline {settings.baseline_text}",
            f"patch {size_text(settings.patch_size)} px",
            f"stride {size_text(settings.stride)} px",
            f"identity mode {row.get('identity_mode')}",
        ]
        parts += [f"{counted(event.lost, 'patch')} with no score (green)"] * bool(event.lost)
    else:
        parts += [f"layer {row.get('gradcam_layer')}"]
    notes = (row.get("candidate_reason"), row.get("message"))
    return " ".join([f"{'; '.join(parts)}.", *filter(None, notes)])


def number(value: Any, form: str = ".4g") -> str:
    return "not scored" if value is None or value != value else format(value, form)


def summary(event: Event) -> dict[str, str]:
    """Labelled lines about a finished event."""
    row = event.row
    if not event.ok:
        reason = row.get("message") or row.get("error_code")
        return {str(row.get("status")).capitalize(): str(reason)}
    lines = {"Score": f"{number(row.get('reference_score'))} ({row.get('score_type')})"}
    if row["method"] == "occlusion":
        lines |= _occlusion_lines(row)
    else:
        lines["Layer"] = f"{row.get('gradcam_layer')}, stride {number(row.get('gradcam_stride'))}"
        lines["In the box"] = f"{number(row.get('cam_in_box_fraction'), '.0%')} of the map"
    notes = {"Candidate": row.get("candidate_reason"), "Note": row.get("message")}
    return lines | {label: text for label, text in notes.items() if text}


def _occlusion_lines(row: Mapping[str, Any]) -> dict[str, str]:
    drop, full = row.get("delta_score"), row.get("full_region_score")
    counts = [f"{n} {one.word}" for one in STATUSES if (n := row.get(f"n_{one.word}"))]
    if row.get("n_candidate_dropped") is not None:
        counts.append(f"NMS dropped it in {row['n_candidate_dropped']}")
    inside, outside = (number(row.get(f"{side}_box_mean_delta"), ".2g") for side in ("in", "out"))
    hidden = row.get("full_region_status") if full is None else number(full, ".2g")
    after = "" if drop is None else f", to {number(row.get('perturbed_score'))}"
    return {
        "Largest drop": number(drop) + after,
        "Mean Δ": f"{inside} in the box, {outside} outside",
        "Controls": f"noop Δ {number(row.get('noop_delta'))}; all hidden: {hidden}",
        "Patches": ", ".join(counts),
    }


def one_line(event: Event) -> str:
    row, lines = event.row, summary(event)
    shown = [
        f"{key.lower()} {lines[key]}" for key in ("Largest drop", "In the box") if key in lines
    ]
    shown += [f"reused from {row['cached_from']}"] if row.get("cached_from") else []
    shown += [] if event.ok else [row["status"]]
    which = f"{row['event_id']}, frame {event.frame_index}, {event.detection.label}"
    notes = filter(None, (row.get("candidate_reason"), row.get("message")))
    return " ".join([f"{which}: {'; '.join(shown)}.", *notes])


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{ending}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def outcome_text(outcome: Outcome, reference: float | None) -> str:
    """What one changed frame did to the target, in a few lines."""
    score = outcome.perturbed_score
    lines = [f"Status: {outcome.status.word}", f"Score: {number(score)}"]
    if reference is not None and score == score:
        lines.append(f"Δ: {reference - score:.3g}")
    if outcome.iou == outcome.iou:
        lines.append(f"Box IoU: {outcome.iou:.2f}")
    return "\n".join(lines + ["NMS drops it"] * (outcome.candidate_kept == 0))
