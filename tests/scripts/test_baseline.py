import csv
from pathlib import Path

import torch

from scripts import baseline, report


def test_a_baseline_stands_beside_a_run(script, train):
    threads = torch.get_num_threads()
    script(baseline, "sb3.csv -env Pendulum-v1 -seed 0 1 -frames 104 -eval_every 100 -eval_runs 1")
    torch.set_num_threads(threads)
    rows = list(csv.DictReader(Path("sb3.csv").read_text().splitlines()))
    assert [(row["seed"], row["frame"]) for row in rows] == [
        (seed, frame) for seed in "01" for frame in ("0", "100", "104")
    ]
    untrained, warmed_up, trained = (row["return"] for row in rows[:3])
    assert untrained == warmed_up != trained
    script(report, f"{train('-env Pendulum-v1')} --beside sb3.csv")
    assert "Pendulum-v1,Stable-Baselines3,2,104," in Path("report/table.csv").read_text()
    assert "sb3.csv" in script(baseline, "sb3.csv -env Pendulum-v1", status=2)


def test_a_task_that_the_baseline_cannot_learn_is_refused(script):
    assert "flat Box spaces" in script(baseline, "sb3.csv -env CartPole-v1", status=2)
