"""Tell from a packet's first bytes whether it holds exactly one frame.

Many do not: XviD packs two frames into one and writes packets that code none, VP8 hides frames,
and an interlaced packet may be half a frame. A codec that has no check here is never trusted.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

_START_CODE = b"\0\0\1"
_JPEG_SIZE = re.compile(rb"\xff[\xc0-\xc3]\0[\x0b\x11].(....)", re.DOTALL)
_LONGEST_EMPTY_MPEG4_FRAME = 8
_SKIPPED_LEADING = (8, 9)  # the kinds of HEVC unit that the standard calls RASL

Numbered = tuple[int, Any]
"""A packet or a frame, after its number."""

Check = Callable[[Any], bytes | None]
"""Gives None for a packet that is in doubt. Otherwise it gives the packet's header that sets the
frame size, which is empty if it has none. A keyframe that passes is one that decoding can start at.
"""


def packet_check(codec: Any) -> Check | None:
    """Give the check for this decoder's packets, if there is one."""
    if codec.name == "h264" and codec.field_order <= 1:
        return partial(_h264, _length_bytes(codec))
    if codec.name == "hevc":
        return partial(_hevc, _length_bytes(codec))
    if codec.name == "mpeg4":
        return _mpeg4
    if codec.name == "mjpeg":
        return _jpeg
    if codec.codec.intra_only or codec.name == "ffv1":
        return lambda packet: b""
    return None


def without_first_leading(codec: Any, packets: Iterable[Numbered]) -> Iterator[Numbered]:
    """Leave out the HEVC pictures that follow the first keyframe but need what came before it.

    YORU's FFmpeg skips them even in a recording that begins before that keyframe.
    """
    keyframes = 0 if codec.name == "hevc" else 2
    for number, packet in packets:
        keyframes += packet.is_keyframe
        units = _units(packet, _length_bytes(codec)) if keyframes == 1 else []
        if not any(unit and unit[0] >> 1 in _SKIPPED_LEADING for unit in units):
            yield number, packet


def _length_bytes(codec: Any) -> int:
    """Give the size of the length that MP4 and Matroska put before each unit, or 0 elsewhere."""
    setup, place = codec.extradata or b"", 4 if codec.name == "h264" else 21
    return setup[place] % 4 + 1 if setup.startswith(b"\1") and len(setup) > place else 0


def _units(packet: Any, length_bytes: int) -> list[bytes]:
    """Give the units of an H.264 or HEVC packet, or none if their lengths do not fit it."""
    data = bytes(packet)
    if not length_bytes:
        return [unit.rstrip(b"\0") for unit in data.split(_START_CODE)[1:]]
    units, end = [], 0
    while end < len(data):
        start = end + length_bytes
        end = start + int.from_bytes(data[end:start])
        if not start < end <= len(data):
            return []
        units.append(data[start:end])
    return units


def _h264(length_bytes: int, packet: Any) -> bytes | None:
    units = [(unit[0] & 31, unit) for unit in _units(packet, length_bytes) if len(unit) > 1]
    first_slices = [kind for kind, unit in units if kind in (1, 5) and unit[1] & 128]
    # Only an IDR picture, of kind 5, is sure to need nothing that came before it.
    if len(first_slices) != 1 or (packet.is_keyframe and first_slices != [5]):
        return None
    return next((unit for kind, unit in units if kind == 7), b"")


def _hevc(length_bytes: int, packet: Any) -> bytes | None:
    units = [(unit[0] >> 1, unit) for unit in _units(packet, length_bytes) if len(unit) > 1]
    first_slices = [kind for kind, unit in units if kind < 32 and unit[2:3] >= b"\x80"]
    # After a broken link (16 to 18) or the end of a sequence (36, 37), some pictures are skipped.
    is_spliced = any(kind in (16, 17, 18, 36, 37) for kind, _ in units)
    if len(first_slices) != 1 or is_spliced or (packet.is_keyframe and first_slices[0] < 19):
        return None
    return next((unit for kind, unit in units if kind == 33), b"")


def _mpeg4(packet: Any) -> bytes | None:
    units = bytes(packet).split(_START_CODE)[1:]
    pictures = [unit.rstrip(b"\0\x7f\xff") for unit in units if unit.startswith(b"\xb6")]
    if len(pictures) != 1 or len(pictures[0]) <= _LONGEST_EMPTY_MPEG4_FRAME:
        return None
    kind = pictures[0][1] >> 6  # 0 is a keyframe, 1 a predicted frame and 2 a B-frame
    if kind > (0 if packet.is_keyframe else 1):
        return None
    return next((unit for unit in units if b"\x20" <= unit[:1] <= b"\x2f"), b"")


def _jpeg(packet: Any) -> bytes | None:
    data = memoryview(packet)
    size = _JPEG_SIZE.search(data)
    return bytes(size[1]) if size and bytes(data[:2]) == b"\xff\xd8" else None
