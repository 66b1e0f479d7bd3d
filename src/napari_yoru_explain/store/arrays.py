"""NPZ, PNG and JSON, as the files of a run hold them."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_yoru_explain.core.errors import bad_data, reading
from napari_yoru_explain.core.frames import Frame

MAX_ARRAY_BYTES = 2**31
DAMAGED_NPZ = (
    ValueError,
    EOFError,
    MemoryError,
    NotImplementedError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_array(file: Any, name: str) -> NDArray[Any] | None:
    """One array of an NPZ file, or None if it has no such array. Nothing is unpickled."""
    with reading(file, *DAMAGED_NPZ), zipfile.ZipFile(file) as archive:
        if f"{name}.npy" not in archive.namelist():
            return None
        if archive.getinfo(f"{name}.npy").file_size > MAX_ARRAY_BYTES:
            raise bad_data(f"{file} holds an array larger than the limit of 2 GB.")
        with archive.open(f"{name}.npy") as member:
            try:
                return np.lib.format.read_array(member, allow_pickle=False)
            except (SyntaxError, TypeError, TokenError) as error:
                raise ValueError("an array's header is damaged") from error


def npz_bytes(arrays: Mapping[str, Any]) -> bytes:
    """As `numpy.savez_compressed` writes them, but at the quickest level of compression."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(values), allow_pickle=False)
    return buffer.getvalue()


def png_bytes(frame: Frame) -> bytes:
    from napari_yoru_explain.core.opencv import cv2

    return cv2.imencode(".png", frame)[1].tobytes()


def read_png(content: Path | bytes) -> Frame | None:
    """None if it is damaged."""
    from napari_yoru_explain.core.opencv import cv2

    if isinstance(content, Path):
        with reading(content):
            content = content.read_bytes()
    picture: Any = (
        cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR) if content else None
    )
    return picture  # type: ignore[no-any-return]


def json_text(content: Any, indent: int | None = None) -> str:
    """Strict JSON, in which a missing number is null."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {str(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(plain(content), indent=indent, ensure_ascii=False, default=str)
