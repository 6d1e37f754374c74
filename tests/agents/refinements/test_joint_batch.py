from types import SimpleNamespace

import pytest
from support import checkpoint

import run

FLAGS = "--batch_norm --actor_every 2"


@pytest.mark.parametrize("tuned", [0, 1])
def test_a_loss_that_calls_the_critics_leaves_their_statistics_alone(train, monkeypatch, tuned):
    def critic_loss(learner, batch, values):
        return 0 * learner.critic(batch.observations, batch.actions + 5).mean()

    without = train(f"{FLAGS} --tuned {tuned}")
    loss = SimpleNamespace(critic_loss=critic_loss)
    monkeypatch.setattr(run, "build_losses", lambda *_: [loss])
    with_loss = train(f"{FLAGS} --tuned {tuned}")
    before, after = (checkpoint(folder)["learner"] for folder in (without, with_loss))
    assert after["critic.trunk.0.mean"] == pytest.approx(before["critic.trunk.0.mean"], abs=1e-6)
    assert before["critic.trunk.0.mean"].any()
