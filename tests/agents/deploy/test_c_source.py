import ctypes
import shutil
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from support import REFINED, between, simulator, task_env

import run
from agents.envs.layout import leaves, take

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror", "-O2"]
MEMORY = "--recurrent 6 --sequence 4"
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def episodes(policy, count=2):
    """For each step: whether it is the first, and the flat observation and action."""
    task = policy.task
    env = policy.wrap(gym.make(task.name, **task.kwargs))
    for episode in range(count):
        policy.reset()
        seen = env.reset(seed=episode)[0]
        for step in range(200):
            action = policy.act(seen)
            flat = [np.ravel(take(action, path)) for path, _ in leaves(task.action_space)]
            yield (
                not step,
                np.float32(spaces.flatten(task.observation_space, seen)),
                np.hstack(flat),
            )
            seen, _, *ends, _ = env.step(action)
            if any(ends):
                break


@needs_cc
@pytest.mark.parametrize(
    "flags",
    [
        f"{REFINED} --env_kwargs centre=3.0",
        f"{between('bytes', 'integer')} -layer_size 5,6,7",
        between("nested", "nested"),
        f"{between('scalar', 'discrete')} {MEMORY}",
        simulator("Menu", mask="info"),
        f"-env robot_envs:Gripper-v0 --env_kwargs mask=true {MEMORY} --normalize",
        f"-env robot_envs:Payload-v0 --privileged hidden {MEMORY} -d2rl 1",
        "-env robot_envs:Payload-v0 --privileged hidden --normalize --frame_stack 2",
    ],
)
def test_c_and_onnx_give_the_policys_actions_over_whole_episodes(train, sackit, flags):
    folder = train(f"{flags} -lr_a 0.01 -frames 30 --eval_max_steps 3")
    for name in ("arm.c", "arm.onnx"):
        sackit(f"--saved_model {folder} --export {name}")
    subprocess.run(["cc", *STRICT, "-shared", "-fPIC", "arm.c", "-o", "arm.so", "-lm"], check=True)
    act, session = (
        ctypes.CDLL(Path("arm.so").resolve()).arm_act,
        onnxruntime.InferenceSession("arm.onnx"),
    )
    policy = run.load_policy(folder)
    for first, seen, expected in episodes(policy):
        if first:
            states = [np.zeros(policy.memory.size, "f")] if policy.memory else []
            kept = [state[None].copy() for state in states]
        action = np.zeros(len(expected), "f")
        act(*(array.ctypes for array in (seen, action, *states)))
        assert action == pytest.approx(expected, abs=1e-5)
        names, shape = [i.name for i in session.get_inputs()], session.get_inputs()[0].shape[1:]
        action, *kept = session.run(
            None, dict(zip(names, [seen.reshape(1, *shape), *kept], strict=True))
        )
        assert action.ravel() == pytest.approx(expected, abs=1e-5)


@needs_cc
def test_users_text_stays_text(train, sackit):
    folder = Path(train("-frames 0")).rename("a*")
    (folder / "#error ??").mkdir()
    shutil.copy(folder / "policy.pt", folder / "#error ??" / "*ü\\")
    sackit("""--saved_model 'a*/#error ??/*ü\\' --export '2 "arms".c'""")
    Path("main.c").write_text(
        "int main(void) { float seen[POLICY_2__ARMS__OBSERVATION_SIZE] = {0}, "
        "action[POLICY_2__ARMS__ACTION_SIZE]; policy_2__arms__act(seen, action); }"
    )
    shutil.copy('2 "arms".h', "it.h")
    subprocess.run(["cc", *STRICT, "-include", "it.h", "main.c", '2 "arms".c', "-lm"], check=True)


def test_what_c_cannot_hold_is_refused_and_nothing_is_written(train, sackit, monkeypatch):
    export = lambda folder: sackit(f"--saved_model {folder} --export it.c", status=2)  # noqa: E731
    assert "sees images" in export(train(f"{task_env('Blob')} -frames 0"))
    trunk = run.build_trunk
    monkeypatch.setattr(run, "build_trunk", lambda *a: run.nn.Sequential(trunk(*a), run.nn.GELU()))
    assert "uses gelu" in export(folder := train("-frames 0"))
    assert not list(Path().glob("it.*"))
    Path("it.h").write_text("mine")
    assert "exists" in export(folder)


BOARD = """
#include "policy.h"
#include <stdio.h>
static const float seen[][POLICY_OBSERVATION_SIZE] = {%s};
extern void _start(void);
static void reset(void) { *(volatile unsigned *)0xE000ED88 |= 15 << 20; _start(); } /* FPU on */
__attribute__((section(".vectors"), used))
static void *const vectors[] = {(void *)0x20010000, reset};
int main(void) {
    float action[POLICY_ACTION_SIZE];
    for (unsigned i = 0; i < sizeof seen / sizeof *seen; i++) {
        policy_act(seen[i], action);
        printf("%%.9g\\n", action[0]);
    }
}
"""


@pytest.mark.skipif(
    not all(map(shutil.which, ["arm-none-eabi-gcc", "qemu-system-arm"])),
    reason="needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm",
)
def test_a_cortex_m4_gives_the_same_actions(train, sackit):
    folder = train("-env Pendulum-v1 -layer_size 64 --normalize -lr_a 0.01")
    sackit(f"--saved_model {folder} --export policy.c")
    _, seen, expected = zip(*episodes(run.load_policy(folder)), strict=True)
    Path("main.c").write_text(BOARD % ",".join(f"{{{str(row.tolist())[1:-1]}}}" for row in seen))
    gcc = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mfloat-abi=hard"]
    subprocess.run([*gcc, *STRICT, "-c", "policy.c"], check=True)
    link = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", "-lm"]
    subprocess.run([*gcc, "main.c", "policy.o", *link], check=True)
    board = [
        "qemu-system-arm",
        "-M",
        "mps2-an386",
        "-nographic",
        "-semihosting",
        "-kernel",
        "a.out",
    ]
    printed = subprocess.run(board, capture_output=True, check=True, timeout=60).stdout
    assert list(map(float, printed.split())) == pytest.approx(np.ravel(expected), abs=1e-5)


@needs_cc
@pytest.mark.parametrize("flags", ["--normalize", f"-env CartPole-v1 --normalize {MEMORY}"])
@pytest.mark.parametrize("reading", [np.nan, -np.inf])
def test_a_reading_that_is_not_finite_gives_no_command(train, sackit, flags, reading):
    policy = run.load_policy(folder := train(f"{flags} -frames 30"))
    seen = np.zeros(policy.task.observation_size, "f")
    seen[1] = reading
    with pytest.raises(ValueError, match="at position 1"):
        policy.act(seen)
    for name in ("arm.c", "arm.onnx"):
        sackit(f"--saved_model {folder} --export {name} -eval_runs 0")
    build = ["cc", "-O2", "-ffinite-math-only", "-shared", "-fPIC", "arm.c", "-o", "arm.so", "-lm"]
    subprocess.run(build, check=True)
    action = np.zeros(policy.task.action_size, "f")
    states = [np.full(policy.memory.size, 0.5, "f")] if policy.memory else []
    act = ctypes.CDLL(Path("arm.so").resolve()).arm_act
    assert act(*(array.ctypes for array in (seen, action, *states))) == 1
    assert np.isnan(action).all()
    session = onnxruntime.InferenceSession("arm.onnx")
    inputs = zip(session.get_inputs(), (seen, *states), strict=True)
    chosen, *kept = session.run(None, {given.name: array[None] for given, array in inputs})
    assert (chosen == -(2**31)).all() if states else np.isnan(chosen).all()
    assert all((state == 0.5).all() for state in (*states, *kept))


@needs_cc
def test_layer_norm_and_softplus_in_c_and_as_cpp(train, sackit, monkeypatch):
    trunk, nn = run.build_trunk, run.nn

    def build_trunk(*sizes):
        return nn.Sequential(trunk(*sizes), nn.LayerNorm(16), nn.Softplus())

    monkeypatch.setattr(run, "build_trunk", build_trunk)
    sackit(f"--saved_model {(folder := train('-lr_a 0.01'))} --export arm.c")
    compiler = shutil.which("g++") or "cc"  # the name must not be mangled
    subprocess.run([compiler, "-shared", "-fPIC", "arm.c", "-o", "arm.so", "-lm"], check=True)
    for _, seen, expected in episodes(run.load_policy(folder), count=1):
        action = np.zeros(len(expected), "f")
        assert ctypes.CDLL(Path("arm.so").resolve()).arm_act(seen.ctypes, action.ctypes) == 0
        assert action == pytest.approx(expected, abs=1e-4)


def test_a_wrapped_env_clears_the_memory_and_a_raw_one_is_noticed(train):
    policy = run.load_policy(train(f"{MEMORY} --action_repeat 2"))
    raw = gym.make(policy.task.name)
    with pytest.warns(UserWarning, match="--action_repeat"):
        policy.act(raw.reset(seed=0)[0])
    env = policy.wrap(raw)
    first, again = (policy.act(env.reset(seed=0)[0]) for _ in range(2))
    assert first.tolist() == again.tolist()


def test_exporting_does_not_move_a_machine(train, sackit):
    folder = train("-eval_runs 0")
    assert "return" not in sackit(f"--saved_model {folder} --export it.onnx")
    assert "return" in sackit(f"--saved_model {folder} --export again.onnx -eval_runs 1")
