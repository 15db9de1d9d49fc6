"""Adam with a penalty that drops the inputs which the positives do not support."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from bandgate.learn.losses.schedule import blend_weight
from bandgate.learn.network import Network

_MOMENTUM, _SQUARE_MOMENTUM, _EPSILON = 0.9, 0.99, 1e-8
# Early or all at once, the penalty can remove a feature whose use is not yet discovered.
_PENALTY_FROM, _PENALTY_RAMP = 0.3, 0.3
_DECAY_FROM = 0.5
_PENALTY_AT_ONE_POSITIVE = 0.18
_RELIEF = 2.0
_SMOOTHING = 1e-3


class Optimiser:
    """Steps a network's flat vector. (`torch.optim` takes longer to import than a fit takes.)

    The penalty is a group lasso over each input's weights in the first layer. Like the noise in
    an input's gradient, it falls with the root of the number of positives, and for a level it is
    in proportion to that level's standard deviation. It eases on numbers that have proved strong,
    so that it selects them without shrinking them much.
    """

    def __init__(
        self, network: Network, level_shares: Tensor, *, rate: float, penalty: float, positives: int
    ) -> None:
        self._network, self._rate, self._steps = network, rate, 0
        self._penalty = penalty * _PENALTY_AT_ONE_POSITIVE / math.sqrt(positives)
        self._level_deviations = (level_shares * (1 - level_shares) + 1e-4).sqrt()[:, None]
        self._mean, self._square = torch.zeros_like(network.flat), torch.zeros_like(network.flat)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], progress: float) -> None:
        """Apply one gradient per parameter. The rate falls to zero as `progress` nears 1."""
        if share := blend_weight(progress, warmup=_PENALTY_FROM, blend=_PENALTY_RAMP):
            self._penalise(gradients[0], gradients[1], share * self._penalty)
        gradient = torch.cat([each.reshape(-1) for each in gradients])
        self._steps += 1
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._square.lerp_(gradient.square_(), 1 - _SQUARE_MOMENTUM)
        size = (self._square / (1 - _SQUARE_MOMENTUM**self._steps)).sqrt_().add_(_EPSILON)
        rate = self._rate * min(1, (1 - progress) / (1 - _DECAY_FROM))
        self._network.flat.addcdiv_(self._mean, size, value=-rate / (1 - _MOMENTUM**self._steps))

    def _penalise(self, level_gradient: Tensor, number_gradient: Tensor, penalty: float) -> None:
        of_levels, of_numbers = self._network.parameters[:2]
        if len(of_levels):
            pull = self._level_deviations / _lengths(of_levels)
            level_gradient.addcmul_(of_levels, pull, value=penalty)
        if len(of_numbers):
            lengths = _lengths(of_numbers)
            eased = lengths * (1 + lengths * (_RELIEF / lengths.mean()))
            number_gradient.addcdiv_(of_numbers, eased, value=penalty * (1 + _RELIEF))


def _lengths(weights: Tensor) -> Tensor:
    return torch.linalg.vector_norm(weights, dim=1, keepdim=True).add_(_SMOOTHING)
