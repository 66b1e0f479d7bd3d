"""The real fly data, which lie beside the checkout and are not part of it."""

from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
PROJECT = DATA / "fly_project"
needs_shared = pytest.mark.skipif(
    not PROJECT.is_dir(), reason="../shared/data, with the real flies and models, is absent"
)
