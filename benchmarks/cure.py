"""Plant a shortcut in a network, let the scene test name it, and cure it with counter-examples.

python -m benchmarks.cure

In the training frames every pair is on a striped floor, and every single fly on a plain one.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import print_table
from napari_yoru_explain import assess_models, counter_examples, load_detector, scene_test
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.sample.drawing import CLASS_NAMES, PAIR, Fly, draw_arena, draw_scene
from napari_yoru_explain.sources.opening import open_source
from napari_yoru_explain.studies.improving.training_frames import training_folder
from scripts.train_sample import new_network, save, trained

SIDE = 128
TRAINING_FRAMES, TEST_FRAMES, COUNTER_EXAMPLES = 400, 100, 200
FIRST_STEPS, FURTHER_STEPS = 500, 400


def drawn(kind, is_striped, rng):
    floor = draw_arena((SIDE, SIDE), rng)
    if is_striped:
        floor[np.arange(SIDE) % 8 < 4] *= (1, 0.88, 0.78)
    fly = Fly(*rng.uniform(38, SIDE - 38, 2), rng.uniform(0, 2 * np.pi), rng.uniform(36, 52))
    mate = fly.follower(rng.uniform(0.15, 0.3), rng.normal(0, 0.15))
    return draw_scene(floor, [[fly, mate] if kind == PAIR else [fly]])


def write_frames(folder, count, rng, striped_class=PAIR):
    with training_folder(folder, list(CLASS_NAMES.values()), "Drawn flies.") as written:
        for index in range(count):
            kind = index % 2
            frame, ((_, *box),) = drawn(kind, kind == striped_class, rng)
            label = Detection(box, 1, kind, CLASS_NAMES[kind])
            written.add(f"drawn_{index}", frame, [label])
    return folder


def scenes_in(folder):
    """Read back from the files, as YORU's training would."""
    source = open_source(folder)
    number_of = {name: number for number, name in CLASS_NAMES.items()}
    return [
        (frame, np.float32([(number_of[x.class_name], *x.box) for x in source.table.on_frame(i)]))
        for i, frame in enumerate(source.frames)
    ]


def as_detector(network, path):
    save(network, SIDE, path)
    return load_detector(path)


def row(name, detector, usual, swapped):
    def accuracy(folder):
        whole = assess_models([detector], folder).scorecard.scores[-1]
        return f"{whole.precision:.2f} / {whole.recall:.2f}"

    result = scene_test(detector, usual)
    arena = result.summary_of("arena")
    gap = f"{arena.gap:z.2f} ({arena.gap_low:z.2f} to {arena.gap_high:z.2f})"
    return {
        "Network": name,
        "`scene` names": ", ".join(result.dependences) or "nothing",
        "Arena gap": gap,
        "Precision / recall, usual floors": accuracy(usual),
        "Swapped floors": accuracy(swapped),
    }


def rows(home):
    """Every figure comes from frames that no network has seen and no counter-example uses."""
    rng = np.random.default_rng(0)
    training = write_frames(home / "training", TRAINING_FRAMES, rng)
    usual = write_frames(home / "usual", TEST_FRAMES, rng)
    swapped = write_frames(home / "swapped", TEST_FRAMES, rng, striped_class=1 - PAIR)
    scenes = scenes_in(training)

    first = trained(new_network(), scenes, FIRST_STEPS, rng)
    detector = as_detector(first, home / "first.pt")
    yield row("With the shortcut", detector, usual, swapped)

    made = counter_examples(scene_test(detector, training), home / "new", count=COUNTER_EXAMPLES)
    for name, more in [("with", scenes_in(made.folder)), ("without", [])]:
        network = trained(first, scenes + more, FURTHER_STEPS, rng)
        detector = as_detector(network, home / f"{name}.pt")
        yield row(f"Trained on, {name} counter-examples", detector, usual, swapped)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_table(rows(Path(folder)))
