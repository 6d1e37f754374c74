"""The expected numbers are those that rliable 1.2.0 gives for these scores."""

import csv
from pathlib import Path

import numpy as np
import pytest
from support import TINY

from scripts import report, sweep
from scripts.reporting import aggregates

OURS = np.array([[0.1, 0.9, 0.5], [0.4, 0.7, 0.5], [0.2, 1.3, 0.0], [0.8, 0.6, 0.3], [0.3, 1, 0.9]])
THEIRS = np.array([[0.1, 0.2, 0.5], [0.0, 0.8, 0.4], [0.5, 0.1, 0.6]])  # [seeds, tasks]
IQM, CHANCE = 0.5555556, 0.6555556


def test_the_estimates_and_intervals_are_rliables():
    ours, theirs = list(OURS.T), list(THEIRS.T)
    iqm = aggregates.with_interval(aggregates.interquartile_mean, ours)
    chance = aggregates.with_interval(aggregates.improvement, ours, theirs)
    assert (iqm[0], chance[0]) == pytest.approx((IQM, CHANCE))
    assert iqm[1:] == pytest.approx((0.4, 0.722), abs=0.02)
    assert chance[1:] == pytest.approx((0.433, 0.867), abs=0.03)
    shares = aggregates.profile(ours, np.array([0, 0.5, 1]))
    assert shares == pytest.approx([0.9333333, 0.4666667, 0.0666667], abs=1e-6)


def test_a_report_compares_variants_across_tasks_under_the_names_given(script):
    lines = [
        f"task {task},{label},{seed},100,{1000 * score}"
        for label, scores in {"\x1b[32mtheirs\x1b[0m": THEIRS, "ours": OURS}.items()
        for (seed, task), score in np.ndenumerate(scores)
    ]
    Path("b.csv").write_text("\n".join(["env,variant,seed,frame,return", *lines, "task 0,x,0,9,1"]))
    printed = script(report, "--beside b.csv --range 0:1000 --name theirs=Paper")
    assert "have not run on every task: x" in printed
    with Path("report/across_tasks.csv").open() as file:
        table = {tuple(row[:3]): row[3] for row in csv.reader(file)}
    assert table["interquartile mean", "ours", ""] == f"{IQM:.3f}"
    assert table["probability of improvement", "ours", "Paper"] == f"{CHANCE:.3f}"
    assert Path("report/across_tasks.pdf").read_bytes().startswith(b"%PDF")
    assert "one of these" in script(report, "--beside b.csv --name nobody=X", status=2)
    assert "LOW below HIGH" in script(report, "--beside b.csv --range 5:1", status=2)


def test_a_label_shows_what_the_user_changed(script, train):
    for flags in ("", "--preset fast", "--preset fast -t 0.1", "--preset fast -n_step 2"):
        train(f"{flags} -frames 0")
    script(report, "runs")
    with Path("report/table.csv").open() as file:
        labels = {row["variant"] for row in csv.DictReader(file)}
    fast = {"SAC, preset fast", "SAC, preset fast, tau 0.1", "SAC + 2-step, preset fast"}
    assert labels == {"SAC", *fast}


def test_a_function_stands_in_the_report_with_the_score_of_the_same_episodes(script, train):
    folder = train("-seed 3 -eval_runs 2")
    Path("copycat.py").write_text(f"import run\nact = run.load_policy({str(folder)!r}).act")
    script(report, "runs --baseline copycat:act")
    with Path("report/table.csv").open() as file:
        means = {row["variant"]: float(row["mean"]) for row in csv.DictReader(file)}
    assert means["act"] == pytest.approx(means["SAC"], abs=0.01)


def test_a_sweep_tabulates_a_stored_policy_over_the_envs_parameters(script, train):
    import run

    folder = train(f"{TINY} -env Pendulum-v1 -frames 0")
    script(sweep, f"--saved_model {folder} --env_kwargs g=1 g=15 -eval_runs 2")
    with Path("runs/robustness/robustness.csv").open() as file:
        found = [float(row["mean"]) for row in csv.DictReader(file)]
    expected = [np.mean(run.evaluate(folder, env_kwargs={"g": g}, eval_runs=2)) for g in (1, 15)]
    assert found == pytest.approx(expected, abs=0.01)


def test_a_task_with_more_seeds_has_no_more_weight():
    scores = [np.array([0.0]), np.array([0.2]), np.array([0.6]), np.ones(5)]
    assert aggregates.interquartile_mean(scores) == pytest.approx(0.4)
    assert aggregates.mean(scores) == pytest.approx(0.45)
    assert aggregates.profile(scores, np.array([0.9])) == pytest.approx([0.25])
