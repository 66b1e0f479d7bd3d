"""Read a PyTorch checkpoint without running anything that it names.

Even an allowed class can run code when a pickle calls its constructor: ultralytics' models
evaluate strings from their configuration. So every pickled object is first read as an inert
`Shell`, and only shells of known layers are then made into modules, without their constructors.
"""

import re
import threading
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn, serialization

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, cause
from napari_yoru_explain.core.private_names import CHILD_MODULES

# What trainers put into checkpoints: layers, losses, arguments, paths and NumPy values.
_EXPECTED = re.compile(
    r"(torch\.nn\.modules|ultralytics(\.yolo)?\.(nn|utils)|ultralytics\.models\.utils|models"
    r"|torchvision\.transforms)(\.\w+)*\.[A-Zv]\w+"
    r"|pathlib(\._local)?\.\w*Path|argparse\.Namespace|types\.SimpleNamespace|builtins\.getattr"
    r"|numpy\.(dtype|ndarray|_?core\.multiarray\.(scalar|_reconstruct))"
    r"|dill\._dill\.(_load_type|_create_(array|dtypemeta|namedtuple)|_get_attr|_import_module)"
)
_DILL_TYPE = "dill._dill._load_type"
_ALLOW_LIST_LOCK = threading.Lock()

Resolver = Callable[[str], type[nn.Module] | None]


class Shell:
    """A pickled object's class name, arguments and state, with none of its behaviour."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _BuiltIn(Shell):
    """Stands for an object of one of Python's own types, such as a bound method."""

    name = "a built-in object"


def _dill_type(name: str) -> type:
    """Stand in for the function through which dill names Python's own types."""
    return {"set": set, "OrderedDictType": OrderedDict}.get(name, _BuiltIn)


def unsupported(path: Path, reason: str) -> ExplainError:
    return ExplainError(ErrorCode.MODEL_UNSUPPORTED, f"{path} is not supported: {reason}.")


def damaged(path: Path, reason: str) -> ExplainError:
    return ExplainError(ErrorCode.MODEL_LOAD_FAILED, f"{path} cannot be loaded: {reason}.")


def read_checkpoint(path: Path) -> Any:
    """The file's content: tensors, plain values, and a `Shell` for every other object."""
    if not zipfile.is_zipfile(path):
        raise damaged(path, "it is cut short, or is neither a PyTorch checkpoint nor an ONNX model")
    # torch keeps one allow-list for the process; other code may have put real classes on it.
    with _ALLOW_LIST_LOCK:
        others = serialization.get_safe_globals()
        serialization.clear_safe_globals()
        try:
            names = sorted(serialization.get_unsafe_globals_in_checkpoint(path))
            if foreign := [name for name in names if not _EXPECTED.fullmatch(name)]:
                raise unsupported(path, f"it calls for {foreign[0]}, and no file may run code")
            shells: dict[str, Any] = {n: type("Shell", (Shell,), {"name": n}) for n in names}
            shells |= {_DILL_TYPE: _dill_type, "dill's built-in types": _BuiltIn}
            serialization.add_safe_globals([(shell, name) for name, shell in shells.items()])
            with path.open("rb") as file:
                return torch.load(file, map_location="cpu", weights_only=True)
        except ExplainError:
            raise
        except Exception as error:
            raise damaged(path, f"it is no readable checkpoint ({cause(error)})") from error
        finally:
            serialization.clear_safe_globals()
            serialization.add_safe_globals(others)


def saved_network(checkpoint: Any) -> Shell | None:
    """The network in a YOLO checkpoint: the running average if there is one."""
    if isinstance(checkpoint, dict):
        checkpoint = checkpoint.get("ema") or checkpoint.get("model")
    return checkpoint if isinstance(checkpoint, Shell) else None


def network_class(checkpoint: Any) -> str:
    """The name that a YOLO checkpoint's network was pickled under; empty for other files."""
    network = saved_network(checkpoint)
    return network.name if network else ""


def backend_of(checkpoint: Any) -> str:
    """Give YORU's name for the code that runs a checkpoint. None stands for an ONNX model."""
    name = network_class(checkpoint)
    if not name:
        return "onnx" if checkpoint is None else "torchvision"
    if name.startswith("models."):
        return "yolov5"
    return "rtdetr" if "RTDETR" in name else "ultralytics"


def refuse_other_channels(network: Any, path: Path) -> None:
    first = next(one for one in network.modules() if isinstance(one, nn.Conv2d))
    is_focus = type(network.model[0]).__name__ == "Focus"  # it stacks four pixels first
    channels = first.in_channels // (4 if is_focus else 1)
    if channels != 3:
        raise unsupported(path, f"it was not trained on three colour channels, but on {channels}")


def build_module(shell: Shell, resolve: Resolver, path: Path) -> Any:
    """Make real modules from a tree of shells. `resolve` gives the class for a pickled name."""
    built: dict[int, nn.Module] = {}

    def build(shell: Shell) -> nn.Module:
        if id(shell) in built:
            return built[id(shell)]
        own = getattr(nn.modules, shell.name.rpartition(".")[2], None)
        if shell.name.endswith(".NonDynamicallyQuantizableLinear"):
            own = nn.Linear
        kind = own if shell.name.startswith("torch.nn.modules.") else resolve(shell.name)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise unsupported(path, f"its network holds {shell.name}, which is no known layer")
        module = built[id(shell)] = kind.__new__(kind)
        state: Any = {key: None if isinstance(v, Shell) else v for key, v in shell.state.items()}
        children = {k: v for k, v in state[CHILD_MODULES].items() if k != "criterion"}
        state[CHILD_MODULES] = {key: child and build(child) for key, child in children.items()}
        if state.pop("forward", False) is None:  # saved after folding its batch norm
            state["forward"] = module.forward_fuse
        module.__setstate__(state)
        return module

    return build(shell).float().eval().requires_grad_(False)


def class_names(names: Any) -> Mapping[int, str]:
    """Names saved as a list or as a dictionary."""
    pairs = names.items() if isinstance(names, dict) else enumerate(names or ())
    return {int(class_id): str(name) for class_id, name in pairs}
