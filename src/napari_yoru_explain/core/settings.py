"""Every setting, once: the widget, the command line and the API are all built from these."""

import codecs
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo

from napari_yoru_explain.core.baselines import BASELINES, FILLS
from napari_yoru_explain.core.errors import bad_setting
from napari_yoru_explain.core.frames import MAX_FRAME_SIDE, Flip
from napari_yoru_explain.core.same_animal import SAME_ANIMAL_IOU
from napari_yoru_explain.core.vocabulary import METHODS, IdentityMode, MethodName, ScoreType

MAX_REGIONS = 256
_ARENA_PICTURE = (
    "A picture of the empty arena, from the same camera. Default: a video's median, or inpainting."
)


def _height_and_width(value: Any) -> Any:
    """Accept 32, (32, 48), "32", "32,48" and "32x48"."""
    if isinstance(value, str):
        if not re.fullmatch(r"\s*-?\d+\s*([,x×\s]\s*-?\d+\s*)?", value):
            raise ValueError("give whole pixels, as one number or as HEIGHT,WIDTH")
        value = re.findall(r"-?\d+", value)
    sides = list(value) if isinstance(value, list | tuple) else [value]
    return sides * 2 if len(sides) == 1 else sides


def _colour(value: str) -> str:
    if not re.fullmatch(r"#?[0-9a-fA-F]{6}", value):
        raise ValueError("give a colour as '#RRGGBB'")
    return "#" + value[-6:].upper()


def _device(value: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", value.lower()):
        raise ValueError("give auto, cpu, cuda, cuda:N or mps")
    return value.lower()


def _encoding(value: str) -> str:
    try:
        "".encode(value)
    except LookupError:
        raise ValueError("give a text encoding, such as utf-8, cp932 or cp1252") from None
    return codecs.lookup(value).name


def _fill_names(value: str) -> str:
    names = dict.fromkeys(name.strip().lower().replace("_", " ") for name in value.split(","))
    if len(names) < 2 or not names.keys() <= FILLS.keys():
        raise ValueError(f"give two or more of {', '.join(FILLS)}, with commas between them")
    return ",".join(names)


_Side = Annotated[int, Field(ge=1, le=MAX_FRAME_SIDE)]
Size = Annotated[tuple[_Side, _Side], BeforeValidator(_height_and_width)]
AnyFile = Annotated[Path | None, AfterValidator(lambda path: path and path.absolute())]
Colour = Annotated[str, AfterValidator(_colour)]
if TYPE_CHECKING:
    BaselineName = str
else:
    BaselineName = Literal[*BASELINES]


def setting(default: Any, title: str, description: str, **limits: Any) -> Any:
    """A field with the label and the help that the widget and the command line show."""
    return Field(default, title=title, description=description, **limits)


SPEED_HELP = "Playback speed of an overlay video: 0.25 is four times slower than the recording."
SLOWEST, FASTEST = 0.01, 100


class Options(BaseModel):
    """Frozen values that report a bad one in a single sentence."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            first = error.errors()[0]
            name, reason = first["loc"][0], first["msg"].removeprefix("Value error, ")
            if first["type"] == "extra_forbidden":
                raise bad_setting(f"There is no setting called {name}.") from None
            reason = reason[0].lower() + reason[1:].replace("nput should", "t should")
            raise bad_setting(f"{name} cannot be {values.get(str(name))!r}: {reason}.") from None

    def but(self, **changes: Any) -> Self:
        """A checked copy with some values changed."""
        return type(self)(**self.model_dump() | changes)


class Settings(Options):
    """How a detection is explained."""

    method: MethodName = setting(
        "occlusion",
        "Method",
        "occlusion hides patches and measures the score. gradcam and odam are gradient maps; "
        "only odam tells animals of one class apart.",
    )
    patch_size: Size = setting(
        (32, 32), "Patch size", "Size of the hidden patch in frame pixels: N or HEIGHT,WIDTH."
    )
    stride: Size = setting(
        (16, 16), "Stride", "Step from patch to patch: N or HEIGHT,WIDTH, at most the patch size."
    )
    patch_fraction: float | None = setting(
        None,
        "Patch, in animals",
        "Size square patches to each detection, as this share of √(width × height) of its box. "
        "It replaces the patch size and the stride.",
        gt=0,
        le=100,
    )
    stride_fraction: float | None = setting(
        None,
        "Stride, in animals",
        "The stride as a share of that same size. Default: half the patch.",
        gt=0,
        le=100,
    )
    region: Literal["context", "box", "full"] = setting(
        "context", "Region", "What the patches cover: the enlarged box, the box, or the frame."
    )
    context_scale: float = setting(
        3.0, "Context scale", "How many times the box is enlarged for the context region.", ge=1
    )
    baseline: BaselineName = setting(
        "constant",
        "Baseline",
        f"What replaces a patch: {', '.join(one.words for one in BASELINES.values())}. "
        "The size of Δ depends on it.",
    )
    color: Colour = setting("#FF69B4", "Colour", "Colour of the constant baseline, as '#RRGGBB'.")
    sigma: float = setting(
        8.0, "Blur sigma", "Standard deviation of the blur baseline, in pixels.", gt=0, le=256
    )
    seed: int = setting(0, "Seed", "Seed of the noise baseline, and of sampling.", ge=0, lt=2**31)
    arena_picture: AnyFile = setting(None, "Arena picture", _ARENA_PICTURE)
    score_type: ScoreType = setting(
        "confidence", "Score", "The number to explain. confidence is the one that YORU reports."
    )
    target_class: str | None = setting(
        None, "For class", "Explain this class's score, by name or number. Default: its own class."
    )
    against_class: str | None = setting(
        None, "Against class", "Explain the margin by which the score exceeds this class's."
    )
    identity_mode: IdentityMode | None = setting(
        None,
        "Identity mode",
        "fixed_candidate reads the same candidate on every changed frame; redetect looks for the "
        "detection again and may lose it. Default: fixed_candidate if the model offers it.",
    )
    iou_threshold: float = setting(
        SAME_ANIMAL_IOU,
        "Match IoU",
        "Overlap that re-detection needs with the original box.",
        gt=0,
        le=1,
    )
    include_ambiguous: bool = setting(
        False, "Count ambiguous", "Count a patch with several matches, by its best-fitting one."
    )
    batch_size: int = setting(
        1,
        "Batch size",
        "Changed frames per forward pass. Above 1 the plain engine runs, and scores differ "
        "slightly from YORU's.",
        ge=1,
        le=256,
    )
    engine: Literal["auto", "exact"] = setting(
        "auto",
        "Engine",
        "auto recomputes only what a patch can change, within 1e-5 and audited. exact runs the "
        "whole network for every patch.",
    )
    skip_nms: bool = setting(
        False,
        "Candidate's Δ only",
        "Skip NMS for a faster map of the fixed candidate alone. It has no reported Δ, so a drop "
        "in it may be a hand-over to a neighbouring candidate.",
    )
    layer: str | None = setting(
        None, "Layer", "Network layer of a gradient map. Default: chosen for each detection."
    )
    identity_check: bool = setting(
        True,
        "Identity check",
        "On a run's first frame, compare the detections with YORU's or the model library's.",
    )
    cache: bool = setting(
        True, "Reuse results", "Copy an identical finished event from a run in the same folder."
    )
    previews: bool = setting(True, "Save previews", "Save a picture of each map in the run.")

    @model_validator(mode="after")
    def _patches_leave_no_gap(self) -> Self:
        if self.stride_fraction is not None and self.stride_fraction > (self.patch_fraction or 0):
            raise bad_setting("stride_fraction needs a patch_fraction that is at least as large.")
        if self.patch_fraction is None and any(
            step > side for step, side in zip(self.stride, self.patch_size, strict=True)
        ):
            raise bad_setting(
                f"The stride ({size_text(self.stride)}) is larger than the patch size "
                f"({size_text(self.patch_size)}), which would leave pixels uncovered."
            )
        return self

    @property
    def hides_patches(self) -> bool:
        return METHODS[self.method].hides_patches

    @property
    def needs_arena(self) -> bool:
        return self.hides_patches and BASELINES[self.baseline].from_arena

    @property
    def bgr(self) -> tuple[int, int, int]:
        red, green, blue = bytes.fromhex(self.color[1:])
        return blue, green, red

    @property
    def baseline_text(self) -> str:
        """The baseline with its parameter, as layer names and captions give it."""
        kind = BASELINES[self.baseline]
        value = str(getattr(self, kind.setting, "")).removesuffix(".0")
        return " ".join(filter(None, (self.baseline, kind.symbol, value)))

    @property
    def score_text(self) -> str:
        """The score, with the classes that it is read for if they are not the detection's."""
        own = f" of {self.target_class}" if self.target_class else ""
        return (
            self.score_type + own + (f" minus {self.against_class}" if self.against_class else "")
        )

    def with_fill(self, name: str) -> "Settings":
        """These settings with one of `FILLS` as the baseline."""
        return self.but(**FILLS[name])

    @property
    def fill_name(self) -> str:
        """The baseline as a sentence names it."""
        values = self.model_dump().items()
        if self.baseline == "constant":
            named = (name for name, fill in FILLS.items() if fill.items() <= values)
            return next(named, self.color)
        return self.baseline.replace("_", " ")


AnySettings = Settings | Mapping[str, Any] | None
"""What every public function takes as its settings. None stands for the defaults."""


def as_settings(settings: AnySettings) -> Settings:
    return settings if isinstance(settings, Settings) else Settings(**settings or {})


class Installation(Options):
    """Where YORU itself is installed."""

    yoru_python: Path | None = setting(
        None, "YORU's Python", "The Python of a YORU installation, for the identity check."
    )
    yoru_dir: Path | None = setting(None, "YORU's folder", "The folder of that installation.")


class DetectorOptions(Installation):
    """How a model is run."""

    device: Annotated[str, AfterValidator(_device)] = setting(
        "auto", "Device", "auto (CUDA, then Apple's MPS, then the CPU), cpu, cuda, cuda:N or mps."
    )
    conf: float = setting(0.25, "Confidence", "Lowest confidence of a detection.", ge=0, le=1)
    nms_iou: float = setting(
        0.45, "NMS IoU", "Overlap above which the weaker of two boxes is dropped.", ge=0, le=1
    )
    rgb_input: bool = setting(
        False, "RGB input", "Give a YOLOv5 model R,G,B. YORU gives it B,G,R unless told otherwise."
    )
    black_box: bool = setting(
        False, "Black box", "Let that installation run the model, and explain it by re-detection."
    )

    @model_validator(mode="after")
    def _installation_is_whole(self) -> Self:
        named = (self.yoru_python is not None, self.yoru_dir is not None)
        if not all(named) and (any(named) or self.black_box):
            raise bad_setting("Running YORU needs both its Python and its folder.")
        return self


class SourceOptions(Options):
    """How frames and YORU's result files are read."""

    v_flip: bool = setting(False, "Flip vertically", "Flip top to bottom first, as YORU can.")
    h_flip: bool = setting(False, "Flip horizontally", "Flip left to right first, as YORU can.")
    follow_colour_tags: bool = setting(
        False,
        "Follow colour tags",
        "Convert a video's colours as its tags say, as YORU does on OpenCV 5. With the OpenCV "
        "4.10 that YORU installs, it ignores them.",
    )
    scale_to_8_bit: bool = setting(
        False,
        "Scale 16-bit images",
        "Scale 16-bit images by the bits that they use. YORU keeps only their upper 8 bits.",
    )

    encoding: Annotated[str, AfterValidator(_encoding)] = setting(
        "utf-8",
        "Text encoding",
        "Encoding of result files, class lists and condition files. Japanese Windows writes cp932.",
    )

    @property
    def flip(self) -> Flip:
        return Flip(self.v_flip, self.h_flip)


class Filter(Options):
    """Which detections are wanted."""

    class_name: str | None = setting(None, "Class", "Only this class, by name or number.")
    track: int | None = setting(None, "Track", "Only this track of the detections file.", ge=0)
    min_confidence: float = setting(0.0, "From", "Only this confidence or more.", ge=0, le=1)
    max_confidence: float = setting(1.0, "To", "Only this confidence or less.", ge=0, le=1)

    @model_validator(mode="after")
    def _range_rises(self) -> Self:
        if self.min_confidence > self.max_confidence:
            raise bad_setting("The lowest confidence that is wanted lies above the highest.")
        return self


class CheckOptions(Options):
    """How a map is checked."""

    steps: int = setting(20, "Steps", "Steps of a deletion or insertion curve.", ge=2, le=1000)
    orders: int = setting(5, "Random orders", "Random orders to compare with.", ge=2, le=1000)


class RegionOptions(Options):
    """How named regions are measured."""

    places: int = setting(
        50, "Random places", "Shifted copies that each region is compared with.", ge=1, le=10_000
    )


class SceneOptions(Options):
    """How the scene test samples."""

    animals: int = setting(
        30, "Animals", "Detections to move, shared evenly between the classes.", ge=1, le=1000
    )
    hosts: int = setting(
        3, "Hosts", "Like hosts, and as many unlike ones, for each animal and test.", ge=1, le=50
    )
    search: int = setting(
        90,
        "Frames to search",
        "Frames on which animals are sought, spread over the sources. Raise it for a rare class.",
        ge=1,
        le=1_000_000,
    )
    seed: int = setting(0, "Seed", "Seed of the frames, animals and hosts.", ge=0, lt=2**31)
    arena_picture: AnyFile = setting(None, "Arena picture", _ARENA_PICTURE)


class SampleOptions(Options):
    """How detections are drawn for each class and unit."""

    per_unit: int | None = setting(
        None,
        "Per unit",
        "Detections to draw for each class and unit. Default: a run takes all, and a report 3, or "
        "more if there are few units.",
        ge=1,
        le=100_000,
    )
    min_gap: float = setting(
        1.0, "Seconds apart", "Least time between two drawn frames of a class, in seconds.", ge=0
    )
    search: int | None = setting(
        None,
        "Frames to search",
        "Without YORU's file, the most frames of a unit that the model is run on. Raise it for a "
        "rare class. Default: 20 for each wanted detection, and at least 60.",
        ge=1,
    )
    each_image: bool = setting(
        False,
        "Each image a unit",
        "Every loose image shows other animals. Otherwise a folder of them is one unit.",
    )


class ReportOptions(SampleOptions):
    """What a report samples and measures."""

    seed: int = setting(
        0, "Seed", "Seed of the sample, the scene test and the noise fill.", ge=0, lt=2**31
    )
    fills: Annotated[str, AfterValidator(_fill_names)] | None = setting(
        None,
        "Fills",
        f"Two or more of {', '.join(FILLS)}, with commas. Default: the two that best remove the "
        "animal for this model.",
    )
    patch_fraction: float = setting(
        0.4,
        "Patch, in animals",
        "Side of a patch, as a share of √(width × height) of the box. The stride is half of it.",
        gt=0,
        le=1,
    )
    context_scale: float = setting(
        3.0, "Context scale", "How many times the box is enlarged for its surroundings.", gt=1
    )
    scene_animals: int = setting(
        30, "Animals to move", "Detections that the scene test moves. 0 skips it.", ge=0, le=1000
    )


class LabelNextOptions(Options):
    """How frames are chosen for labelling."""

    count: int = setting(30, "Frames", "How many frames to choose.", ge=1, le=10_000)
    search: int = setting(
        2000,
        "Frames to search",
        "The most frames that the model looks at. Of longer videos, it takes short stretches at "
        "even distances.",
        ge=1,
        le=1_000_000,
    )


class CounterExampleOptions(Options):
    """How counter-examples are made."""

    count: int = setting(200, "Pictures", "How many counter-examples to write.", ge=1, le=100_000)


def class_number(wanted: str | None, names: Mapping[int, str]) -> int | None:
    """A class by name or number. A name is looked up before it is read as a number."""
    if wanted is None:
        return None
    for same in (str, str.casefold):
        for class_id, name in names.items():
            if same(name) == same(wanted):
                return class_id
    if wanted.isdecimal() and len(wanted) < 9 and (not names or int(wanted) in names):
        return int(wanted)
    raise bad_setting(f"There is no class {wanted}: choose from {', '.join(names.values())}.")


def size_text(size: tuple[int, int]) -> str:
    return str(size[0]) if size[0] == size[1] else f"{size[0]}×{size[1]}"


def choices(field: FieldInfo) -> tuple[str, ...]:
    """The values of a field that takes one of a list; none for any other field."""
    kinds = (field.annotation, *get_args(field.annotation))
    return next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), ())
