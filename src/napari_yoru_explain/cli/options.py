"""Command-line options made from the settings models."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from napari_yoru_explain.core.settings import Options, choices, size_text

_FLAGS = {"class_name": "class"}
_PANELS = {
    "Settings": "Method",
    "DetectorOptions": "Model",
    "SourceOptions": "Source",
    "Filter": "Which detections",
    "CheckOptions": "Check",
    "RegionOptions": "Regions",
    "SceneOptions": "Scene test",
    "LabelNextOptions": "Choice",
    "CounterExampleOptions": "Counter-examples",
    "SampleOptions": "Sampling",
    "ReportOptions": "Report",
    "Installation": "YORU",
}


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter whose type is a settings model by an option for each of its fields.

    Values stay text until the model reads them, so a bad one gets the same sentence everywhere.
    The model's `model_fields_set` holds those that were given.
    """
    signature = inspect.signature(command)
    models = {
        name: parameter.annotation
        for name, parameter in signature.parameters.items()
        if isinstance(parameter.annotation, type) and issubclass(parameter.annotation, Options)
    }

    @wraps(command)
    def expanded(**values: Any) -> None:
        for name, model in models.items():
            given = {field: values.pop(field) for field in model.model_fields}
            values[name] = model(**{k: value for k, value in given.items() if value is not None})
        command(**values)

    parameters = [one for one in signature.parameters.values() if one.name not in models]
    for model in models.values():
        parameters += [
            _option(*item, _PANELS[model.__name__]) for item in model.model_fields.items()
        ]
    expanded.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {one.name: one.annotation for one in parameters}
    return expanded


def _option(name: str, field: FieldInfo, panel: str) -> inspect.Parameter:
    flag, default = "--" + _FLAGS.get(name, name).replace("_", "-"), field.default
    is_switch = field.annotation is bool
    if is_switch:  # the negative form overrides what --config sets
        flag = f"{flag}/--no-{flag[2:]}"
    listed = f" One of: {', '.join(choices(field))}." if choices(field) else ""
    shown = size_text(default) if isinstance(default, tuple) else default
    usual = f" Default: {shown}." if default is not None and not is_switch else ""
    option = typer.Option(
        flag,
        help=f"{field.description}{listed}{usual}",
        metavar=None if is_switch else "VALUE",
        show_default=False,
        rich_help_panel=panel,
    )
    kind = Annotated[bool | None, option] if is_switch else Annotated[str | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
