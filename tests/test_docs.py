"""The manual's commands and examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import napari_yoru_explain as api
from napari_yoru_explain.sample.video import SHAPE
from scripts import api_reference
from tests.support.command import succeed
from tests.support.projects import make_project

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(language):
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_commands_and_examples(video, monkeypatch):
    monkeypatch.chdir(video.parent)
    make_project(Path("project"))
    labels = np.zeros(SHAPE, np.uint8)
    labels[100:120, 100:120], labels[200:220, 100:120] = 1, 2
    Image.fromarray(labels).save("labels.png")
    lines = [shlex.split(line) for block in blocks("sh") for line in block.splitlines()]
    commands = [words[1:] for words in lines if words[0] == "napari-yoru-explain"]
    assert len(commands) > 10
    for words in commands:
        assert Path(succeed(*words).out.strip()).exists()
    exec("\n".join(blocks("python")), {})
    assert Path("mine/validity.csv").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\(([^)#:]+)(?:#([^)]*))?\)", page.read_text("utf-8")):
        assert (page.parent / name).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / name).read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[?,]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_reference_is_current_and_names_everything_public():
    text = api_reference.PAGE.read_text("utf-8")
    assert text == api_reference.reference(), "run python -m scripts.api_reference"
    assert not [name for name in api.__all__ if not re.search(rf"(`|### ){name}\b", text)]
