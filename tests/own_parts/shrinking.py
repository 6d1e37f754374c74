"""Adds a loss that suits every kind of action and critic, and leaves the networks alone."""


class Shrinking:
    def critic_loss(self, learner, batch, values):
        return 0.01 * values.square().mean()


def build_losses(settings, task):
    return [Shrinking()]
