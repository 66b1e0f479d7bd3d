"""Write docs/api.md from the public names' signatures: python -m scripts.api_reference"""

import inspect
import re
import textwrap
from pathlib import Path

import napari_yoru_explain as api
from napari_yoru_explain.core import settings

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
TASKS = {
    "Open models and data": ["load_detector", "open_frames", "read_detections", "load_settings"],
    "Explain one detection": ["occlusion", "gradcam", "odam", "check_map", "region_effects"],
    "Explain many, and study a run": [
        "Run",
        "Run.add",
        "Run.save_in",
        "Run.finish",
        "Run.steps",
        "Run.resume",
        "open_run",
        "open_stack",
        "check_run",
        "measure_regions",
        "average_maps",
    ],
    "Test the scene, and make a report": ["scene_test", "report"],
    "Improve the model": ["assess_models", "find_mistakes", "label_next", "counter_examples"],
}
OPTIONS = (
    "Settings",
    "DetectorOptions",
    "SourceOptions",
    "Filter",
    "CheckOptions",
    "RegionOptions",
    "SceneOptions",
    "ReportOptions",
    "LabelNextOptions",
    "CounterExampleOptions",
)
START = """# Python reference

Everything here is a name of `napari_yoru_explain`. [Command line and API](commands.md) has
examples. Frames are B,G,R arrays, counted from 0, and a `Detection` has a `box` (x1, y1, x2, y2), a
`confidence`, a `class_id` and a `class_name`. Bad input raises `ExplainError`, whose `code` says
which kind. `Status` says what became of a patch. Keywords that several functions share are
described once, [at the end](#keywords). A command takes the same ones, with hyphens.

<!-- Written by scripts/api_reference.py -->
"""


def describe_function(name):
    function = api
    for part in name.split("."):
        function = getattr(function, part)
    own = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    bare = inspect.Signature([one.replace(annotation=one.empty) for one in own])
    call = re.sub(r"=<[^>]*>", "=…", f"{name}{bare}")
    return f"{wrapped(f'**`{call}`**')}\n\n{inspect.getdoc(function)}\n"


def wrapped(text):
    return textwrap.fill(text, 100, break_on_hyphens=False)


def describe_options(name):
    lines = [f"### {name}\n", "| Keyword | Default | Meaning |", "|---|---|---|"]
    for key, field in getattr(settings, name).model_fields.items():
        default = "" if field.default is None else f"`{field.default!r}`"
        lines.append(f"| `{key}` | {default} | {field.description} |")
    return "\n".join(lines) + "\n"


def reference():
    parts = [START]
    for task, names in TASKS.items():
        parts += [f"## {task}\n", *map(describe_function, names)]
    return "\n".join([*parts, "## Keywords\n", *map(describe_options, OPTIONS)])


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
