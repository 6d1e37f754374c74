from pathlib import Path

import pytest

from scripts import control_suite
from scripts.reporting import evaluations, published


def variants(text, name="results.csv"):
    Path(name).write_text(text)
    return evaluations.read(Path(name))


def test_a_row_has_the_capped_share_the_failed_runs_and_the_minutes():
    ours = variants(
        "env,variant,seed,frame,seconds,return\n"
        "a,ours,0,10,60,100\na,ours,1,10,120,40\nb,ours,0,10,180,300\nb,ours,1,10,240,200\n"
    )
    theirs = variants("env,variant,frame,return\na,x,10,140\na,y,10,90\nb,x,10,50\nb,y,10,200\n")
    best = published.best_returns(theirs)
    assert best == {"a": 140, "b": 200}
    assert published.row(ours, best) == "| ours | 0.75 | 160 | 1 of 4 | 2.5 |"


@pytest.mark.parametrize(("method", "share", "mean"), [("BRO-10", 0.95, 283), ("DR.Q", 0.88, 439)])
def test_the_published_results_give_their_known_summaries(method, share, mean):
    theirs = evaluations.read(control_suite.PUBLISHED)
    best = published.best_returns(theirs)
    groups = control_suite.groups_of(list(best))
    assert [len(group) for group in groups.values()] == [21, 7]
    easier, hard = (
        published.row([v for v in theirs if v.label == method and v.task in group], best)
        for group in groups.values()
    )
    assert easier.startswith(f"| {method} | {share} |")
    assert hard.split(" | ")[2] == str(mean)


def test_one_command_trains_compares_and_goes_on(script, monkeypatch):
    Path("published.csv").write_text("env,variant,frame,return\nCartPole-v1,SAC,100000,1000\n")
    monkeypatch.setattr(control_suite, "PUBLISHED", Path("published.csv"))
    flags = "easier -seed 0 -frames 20 -eval_runs 2"
    output = script(control_suite, flags)
    assert "These runs have 20 frames" in output and "| SAC | 1.00 | 1000 |" in output
    assert "| SAC, preset fast | 0.0" in Path("runs/control_suite/summary.md").read_text()
    assert Path("runs/control_suite/across_tasks.png").exists()
    assert "1 finished, 0 to do" in script(control_suite, flags)


def test_an_unknown_task_is_refused(script):
    assert "cheetah-run" in script(control_suite, "cheeta-run", status=2)
