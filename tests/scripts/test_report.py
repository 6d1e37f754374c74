import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from scripts import report
from scripts.reporting import estimates, figure, runs, summary


def fake(name, returns, every=100, **flags):
    """A run of 300 frames that takes a second per ten frames."""
    folder = Path("runs", name)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"env": "Toy-v0", "frames": 300} | flags))
    lines = [f"{i * every},0,{i * every / 10},{value},0" for i, value in enumerate(returns)]
    header = "frame,updates,wall_s,eval_return,eval_std"
    (folder / "progress.csv").write_text("\n".join([header, *lines]))
    return folder


def table(name="report/table.csv", env=None):
    with open(name) as file:
        return {row["variant"]: row for row in csv.DictReader(file) if env in (None, row["env"])}


def test_the_interquartile_mean_and_the_interval():
    assert estimates.interquartile_mean(np.array([100.0, 1, 3, -50])) == 2
    assert estimates.interquartile_mean(np.array([0.0, 6, 18, 3, 99])) == 9
    samples = np.random.default_rng(1).normal(size=400)
    low, high = estimates.interval(samples)
    assert (high - low) / 2 == pytest.approx(1.96 * samples.std() / 20, rel=0.1)
    assert np.isnan(estimates.interval(np.array([1.0]))).all()


def test_the_permutation_test():
    assert estimates.permutation_p(np.arange(3.0), np.arange(3.0) + 9) == pytest.approx(2 / 20)
    assert estimates.permutation_p(np.array([1.0, 4]), np.array([2.0, 3])) == 1
    assert estimates.permutation_p(np.arange(12.0), np.arange(12.0) + 30) < 0.001


def test_verdicts():
    three, five = np.arange(3.0), np.arange(5.0)
    assert "too few to tell variants apart" in summary.verdict({"a": three, "b": three + 99})
    verdict = summary.verdict({"a": five + 9, "b": five, "c": five + 8.5})
    assert "It beats b (" in verdict
    assert "too few to tell it from c." in verdict


def test_groups_figures_and_tables(script):
    for seed in range(3):
        fake(f"a{seed}", [0, 1, 2 + seed, 3 + 3 * seed], seed=seed, info=f"a{seed}")
        fake(f"b{seed}", [0, 9, 9], every=150, seed=seed, per=1, eval_every=150)
    fake("b3", [0, 1], every=150, seed=3, per=1)  # unfinished
    fake("c", [0, 2], gamma=0.5)  # unfinished, and alone
    fake("repeat", [0, 50], seed=1)
    fake("just started", [])
    fake("elsewhere", [5, 5, 5, 5], env="Other-v0", gamma=0.1)
    printed = script(report, "runs runs/a0 --score 4 --score Other-v0=-1e2")
    rows = table(env="Toy-v0")
    plain, per, alone = (rows[x] for x in ("SAC", "SAC + PER", "SAC, gamma 0.5"))
    assert [plain[k] for k in ("seeds", "frame", "mean", "iqm")] == ["3", "300", "6", "6"]
    assert [plain[k] for k in ("reached", "frames_to_score", "seconds_to_score")] == [
        "2",
        "300",
        "30",
    ]
    assert [per[k] for k in ("seeds", "mean", "reached", "of")] == ["3", "9", "3", "4"]
    assert [alone[k] for k in ("frame", "mean", "mean_low", "frames_to_score")] == [
        "100",
        "2",
        "",
        "",
    ]
    assert table(env="Other-v0")["SAC"]["frames_to_score"] == "0"
    for note in ("2 of 8 runs are unfinished", "intervals differ", "too few", "repeats the seed"):
        assert note in printed
    assert "just started is left out" in printed
    assert printed.startswith(Path("report/table.md").read_text())
    assert len(Path("report/runs.csv").read_text().splitlines()) == 1 + 9
    assert Image.open("report/curves.png").width > 1000
    assert "SAC + PER (4 seeds)" in Path("report/curves.svg").read_text()
    assert "report_2" in script(report, "runs/a0")


def test_times_to_a_score_have_intervals_even_if_a_seed_never_gets_there(script):
    for seed, returns in enumerate([[0, 9, 9, 9], [0, 0, 9, 9], [0, 0, 0, 0]]):
        fake(f"a{seed}", returns, seed=seed)
        fake(f"b{seed}", [0, 0, 0, 0], seed=seed, per=1)
    plain, per = (line for line in script(report, "runs --score 9").splitlines() if "| SAC" in line)
    # The median of three draws is the smallest of three seeds 7 times in 27, and so is the largest.
    assert "| 200 (100 to not reached) | 20 (10 to not reached) |" in plain
    assert [cell.strip() for cell in per.split("|")[-3:-1]] == ["not reached"] * 2


def test_curves_are_interpolated_and_end_where_a_run_does():
    fake("a", [0, 10, 20, 30])
    fake("b", [0, 3], every=150, seed=1)
    [variant] = runs.group(runs.find_runs([Path("runs")], "wall_s", []), [])
    points, returns = figure.aligned(variant, by_time=False)
    assert points.tolist() == [0, 100, 150, 200, 300]
    np.testing.assert_equal(returns.T, [[0, 10, 15, 20, 30], [0, 2, 3, np.nan, np.nan]])


def test_a_table_that_a_spreadsheet_saved_reads_the_same():
    path = fake("a", [0.5, -1.25]) / "progress.csv"
    expected = runs.read_curve(path)
    text = path.read_text().replace(",", ";").replace(".", ",").replace("\n", "\r\n") + "\r\n;;;;"
    path.write_bytes(text.encode("utf-8-sig"))
    np.testing.assert_equal(runs.read_curve(path), expected)


@pytest.mark.parametrize(
    "text",
    [
        "frame;wall_s;eval_return\n500;0,1;-899,25\n10.000;1.064,5;-153,75",
        "My run\n\nsep=;\nFrame; Wall_s ;EVAL_RETURN;\n"
        "10 000;1 064,5;\u2212153,75;\n;;;\n500;0,1;-899,25;",
        'frame,wall_s,eval_return\r500,0.1,-899.250\r"10,000","1,064.50",-153.750',
        'frame,wall_s,eval_return\n500,"0,1","-899,25"\n1E+04,"1064,5","-153,75"',
        "eval_return\tframe\twall_s\n-899.25\t500\t0.1\n-153.75\t10'000\t1064.5",
    ],
)
def test_ordinary_variants_of_a_table_read_the_same(text):
    Path("progress.csv").write_bytes(text.encode())
    expected = {"frame": [500, 10_000], "wall_s": [0.1, 1064.5], "eval_return": [-899.25, -153.75]}
    np.testing.assert_equal(runs.read_curve(Path("progress.csv")), expected)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (";500;1.064;-153", "ambiguous"),
        (",10.000,1.5,-153.75", "ambiguous"),
        (",500,1,5,-153,75", "a row has 5 cells"),
        (";500;1.5;-153,75", "not a number like the others"),
    ],
)
def test_an_ambiguous_table_is_never_guessed(rows, message):
    Path("progress.csv").write_text(
        f"frame,wall_s,eval_return\n{rows[1:]}".replace(",", rows[0], 2)
    )
    with pytest.raises(runs.UserError, match=message):
        runs.read_curve(Path("progress.csv"))


def test_a_users_text_stays_text(script):
    env = r"=cmd|<script>$\frac$"
    fake("a", [1, 2], env=env)
    script(report, "runs")
    assert table()["SAC"]["env"] == f"'{env}"
    assert r"## =cmd\|\<script\>\$\\frac\$" in Path("report/table.md").read_text()
    assert env in "".join(ElementTree.parse("report/curves.svg").getroot().itertext())


def test_real_runs_by_frames_and_by_episodes(script, train):
    train("-w 7")
    train("-ep 3 -frames 999 -per 1")
    assert "unfinished" not in script(report, "runs --clock train")
    assert table().keys() == {"SAC, worker 7", "SAC + PER"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("nowhere", "There is no nowhere"),
        ("empty", "There are no runs to report"),
        ("runs --score high", "must be a number"),
        ("runs --score Tyo-v0=1", "The runs are on: Toy-v0"),
    ],
)
def test_refusals(script, flags, message):
    fake("a", [1])
    Path("empty").mkdir()
    assert message in script(report, flags, status=2)
    assert not Path("report").exists()


def test_other_results_stand_beside_the_runs(script):
    fake("a", [0, 1, 2, 3])
    Path("paper.csv").write_text(
        "Env;Variant;Frame;Return\nToy-v0;Paper;300;7,5\nToy-v0;Paper;100;4\nOther-v0;Paper;1;1"
    )
    printed = script(report, "runs --beside paper.csv")
    assert {name: row["median"] for name, row in table().items()} == {"SAC": "3", "Paper": "7.5"}
    assert "Other-v0" not in printed
    assert "seeds are too few" not in printed
    script(report, "runs --beside paper.csv --at 100 --out early")
    assert "2 sets of Paper" in script(report, "--beside paper.csv early/evaluations.csv", status=2)
    early = table("early/table.csv")
    assert [(row["frame"], row["mean"]) for row in early.values()] == [("100", "1"), ("100", "4")]


def test_a_report_can_be_made_again_from_its_evaluations(script):
    for seed in range(3):
        fake(f"a{seed}", [0, 1, 2, seed**2], seed=seed, env="=Toy-v0")
        fake(f"b{seed}", [0, 1, 5, seed], seed=seed, env="=Toy-v0", per=1)
    script(report, "runs --score 4")
    script(report, "--beside report/evaluations.csv --score 4 --out again")
    assert table()["SAC"]["median"] == "1"
    for name in ("table.md", "table.csv", "evaluations.csv"):
        assert Path("again", name).read_text() == Path("report", name).read_text()


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        ("", "", "has no evaluations"),
        ("Toy-v0,Paper,1,1\nToy-v0,Paper,1,2", "", "its own seed"),
        ("Toy-v0,Paper,1,high", "", "not a table of evaluations"),
        ("Toy-v1,Paper,1,1", "runs", "no row on Toy-v0"),
        ("Toy-v0,SAC,1,1", "runs", "2 sets of SAC"),
        ("Toy-v0,Paper,100,1", "--at 50", "Raise --at"),
    ],
)
def test_other_results_that_cannot_be_shown(script, rows, flags, message):
    fake("a", [0, 1, 2, 3])
    Path("paper.csv").write_text(f"env,variant,frame,return\n{rows}")
    assert message in script(report, f"{flags} --beside paper.csv", status=2)
    assert not Path("report").exists()
