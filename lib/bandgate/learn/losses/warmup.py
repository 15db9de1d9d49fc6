"""A warm-up on one loss, then a blend into another whose temperature is annealed."""

import inspect
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from bandgate.core.errors import BandgateError
from bandgate.learn.losses.checks import LossWarning, require_count, require_positive, require_share
from bandgate.learn.losses.pooled import uncompiled
from bandgate.learn.schedules import annealed, blend_weight

_NOT_YET = -1


class LossWarmupWrapper(nn.Module):
    """`warmup_loss` alone, then a blend, then `main_loss` with the weight `final_main_weight`.

    The warm-up and the blend are both in steps or both in epochs. From the end of the warm-up,
    the main loss's temperature falls geometrically from `temp_start` to `temp_end` over
    `temp_decay_steps`. Epochs come from `on_train_epoch_start`. Steps come from
    `on_train_batch_start` or, if that is never called, from counting training calls.
    """

    def __init__(
        self,
        warmup_loss: nn.Module,
        main_loss: nn.Module,
        warmup_epochs: int = 0,
        temp_start: float = 0.05,
        temp_end: float = 0.005,
        temp_decay_steps: int = 10_000,
        *,
        blend_epochs: int = 0,
        warmup_steps: int | None = None,
        blend_steps: int | None = None,
        final_main_weight: float = 1.0,
        reset_queue_each_epoch: bool = False,
    ) -> None:
        super().__init__()
        self._by_step = warmup_steps is not None or blend_steps is not None
        if self._by_step and (warmup_epochs or blend_epochs):
            raise BandgateError(
                "The schedule mixes steps and epochs. Give warmup_steps and blend_steps, or "
                "warmup_epochs and blend_epochs."
            )
        self._warmup, self._blend = warmup_steps or warmup_epochs, blend_steps or blend_epochs
        unit = "steps" if self._by_step else "epochs"
        require_count(f"warmup_{unit}", self._warmup, least=0)
        require_count(f"blend_{unit}", self._blend, least=0)
        require_positive("temp_start", temp_start)
        require_positive("temp_end", temp_end)
        require_positive("temp_decay_steps", temp_decay_steps)
        require_share("final_main_weight", final_main_weight)
        self.warmup_loss, self.main_loss = warmup_loss, main_loss
        self.temp_start, self.temp_end = temp_start, temp_end
        self.temp_decay_steps = temp_decay_steps
        self.final_main_weight = final_main_weight
        self.reset_queue_each_epoch = reset_queue_each_epoch
        self._warmup_takes_weights = _takes_weights(warmup_loss)
        self._counts_steps = True
        self._epoch, self._step = _NOT_YET, 0
        # The main loss's first step. Pickled modules hold it under this name.
        self._handover = self._warmup if self._by_step else _NOT_YET
        self._set_temperature()

    @property
    def in_warmup(self) -> bool:
        """Whether the warm-up loss still runs alone."""
        return self._position < self._warmup

    @property
    def in_blend(self) -> bool:
        """Whether the main loss's weight is still rising."""
        return self._warmup <= self._position < self._warmup + self._blend

    @property
    def main_weight(self) -> float:
        """The main loss's weight now. Every step or epoch of the blend has some of each loss."""
        share = blend_weight(self._position + 1, warmup=self._warmup, blend=self._blend + 1)
        return self.final_main_weight * share

    @property
    def current_temperature(self) -> float | None:
        """The main loss's temperature, if it has one."""
        return getattr(self.main_loss, "temperature", None)

    def on_train_epoch_start(self, epoch: int) -> None:
        """Say which epoch begins, counting from 0."""
        self._epoch = epoch
        reset = getattr(self.main_loss, "reset_queue", None)
        if self.reset_queue_each_epoch and reset:
            reset()

    def on_train_batch_start(self, global_step: int) -> None:
        """Say which optimiser step begins, counting from 0 across epochs."""
        self._counts_steps = False
        self._step = global_step
        self._begin_step()

    @uncompiled
    def forward(self, logits: Tensor, targets: Tensor, **options: Any) -> Any:
        """The current blend, in the shape that the main loss returns; in the warm-up, a tensor.

        `options` go to the main loss. The warm-up loss gets `sample_weight` if it takes one.
        """
        training = self.training and torch.is_grad_enabled()
        if training:
            self._begin_step()
        result = self._blended(logits, targets, options)
        if training and self._counts_steps:
            self._step += 1
        return result

    def get_extra_state(self) -> Tensor:
        return torch.tensor([self._epoch, self._step, self._handover])

    def set_extra_state(self, state: Tensor) -> None:
        self._epoch, self._step, self._handover = state.tolist()
        self._set_temperature()

    @property
    def _position(self) -> int:
        return self._step if self._by_step else max(self._epoch, 0)

    def _begin_step(self) -> None:
        if not self._by_step and self._epoch == _NOT_YET and self._warmup + self._blend:
            self._epoch = 0
            warnings.warn(
                "The schedule is in epochs, but on_train_epoch_start has not been called, so it "
                "will never advance. Call it before each epoch, or give warmup_steps.",
                LossWarning,
                stacklevel=2,
            )
        if self._handover == _NOT_YET and not self.in_warmup:
            self._handover = self._step
        self._set_temperature()

    def _set_temperature(self) -> None:
        if self.current_temperature is None:
            return
        steps = 0 if self._handover == _NOT_YET else self._step - self._handover
        cooled = annealed(steps / self.temp_decay_steps, start=self.temp_start, end=self.temp_end)
        self.main_loss.temperature = cooled  # type: ignore[assignment]

    def _blended(self, logits: Tensor, targets: Tensor, options: dict[str, Any]) -> Any:
        weight = self.main_weight
        if weight == 0:
            return self._warm(logits, targets, options.get("sample_weight"))
        main = self.main_loss(logits, targets, **options)
        if weight == 1:
            return main
        warm = (1 - weight) * self._warm(logits, targets, options.get("sample_weight"))
        if isinstance(main, tuple):
            return (warm + weight * main[0], *main[1:])
        return warm + weight * main

    def _warm(self, logits: Tensor, targets: Tensor, weights: Tensor | None) -> Tensor:
        if weights is not None and self._warmup_takes_weights:
            return self.warmup_loss(logits, targets, sample_weight=weights)
        return self.warmup_loss(logits, targets)


def _takes_weights(loss: nn.Module) -> bool:
    parameters = inspect.signature(getattr(loss, "forward", loss)).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)
