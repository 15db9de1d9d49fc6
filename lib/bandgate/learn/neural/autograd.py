"""Where the trainer meets torch: a loss that torch differentiates, and a network on a GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bandgate.core.errors import BandgateError
from bandgate.learn.contract import CPU, CUDA
from bandgate.learn.neural.network import Matrix
from bandgate.learn.neural.objectives import Batch, Gradient, Loss
from bandgate.learn.neural.trainable import Prepared, Trainable

_CHUNK = 16_384


def require_device(device: str) -> None:
    """Refuse a GPU that this process cannot use."""
    if device == CUDA and not torch.cuda.is_available():
        raise BandgateError(
            f"The device is {CUDA}, but torch {torch.__version__} finds no GPU. Install a CUDA "
            "build of torch and its driver, or leave out --device and BANDGATE_DEVICE."
        )


@contextmanager
def repeatable(seed: int = 0, device: str = CPU) -> Iterator[None]:
    """Gives torch one thread, gradients and seeded generators, and then restores the caller's."""
    require_device(device)
    gpus, threads = [torch.cuda.current_device()] if device == CUDA else [], torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with (
            torch.autocast(CPU, enabled=False),
            torch.inference_mode(False),
            torch.random.fork_rng(gpus),
        ):
            torch.default_generator.manual_seed(seed)
            if gpus:
                torch.cuda.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def leaf(values: Matrix, device: str = CPU) -> Tensor:
    """A tensor by which a loss can be differentiated."""
    return torch.from_numpy(values).to(device).requires_grad_()


def gradients(loss: Tensor, *leaves: Tensor) -> list[Matrix]:
    """The gradient by each leaf, which is zero if the loss does not depend on it."""
    if not loss.requires_grad:
        return [np.zeros(each.shape, np.float32) for each in leaves]
    found = torch.autograd.grad(loss, leaves, materialize_grads=True)
    return [each.detach().cpu().contiguous().numpy() for each in found]


def differentiated(loss: Callable[[Tensor, Batch[Tensor]], object], device: str) -> Loss:
    """A user's loss of tensors, in the form of a built-in one."""

    def with_gradient(scores: Matrix, batch: Batch[np.ndarray]) -> Gradient:
        of_scores, of_band = leaf(scores, device), leaf(batch.band, device)
        positive, queued = (torch.tensor(a, device=device) for a in (batch.positive, batch.queued))
        tensors = {"positive": positive, "band": of_band.clone(), "queued": queued}
        try:
            value = _scalar(loss(of_scores.clone(), replace(batch, **tensors)))  # type: ignore[arg-type]
        except (AttributeError, TypeError) as error:
            if Batch.__name__ not in str(error):
                raise
            raise BandgateError(
                f"The loss raised {type(error).__name__}: {error}. Its second argument describes "
                "the batch and is no tensor. For targets, use `batch.positive.float()`."
            ) from error
        return Gradient(value.item(), *gradients(value, of_scores, of_band))

    return with_gradient


def _scalar(loss: object) -> Tensor:
    if isinstance(loss, Tensor) and loss.numel() == 1:
        return loss.reshape(())
    found = f"shape {list(loss.shape)}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
    raise BandgateError(
        f"The loss returned {found}. Return one number as a tensor, such as a mean."
    )


class OnDevice(Trainable):
    """The same passes by torch, on a device. The weights and the rows are copied there for each."""

    def __init__(self, network: Trainable, device: str) -> None:
        super().__init__(network.inputs, network.sizes, network.hidden, network.flat)
        self._device = device

    def forward(self, rows: Prepared) -> Matrix:
        self._weights = leaf(self.flat, self._device)
        self._scores = self._through(self._weights, rows.numbers, rows.levels)
        return self._scores.detach().cpu().numpy()

    def scan(self, rows: Prepared) -> Matrix:
        weights = torch.from_numpy(self.flat).to(self._device)
        chunks = (slice(at, at + _CHUNK) for at in range(0, len(rows), _CHUNK))
        scores = [self._through(weights, rows.numbers[each], rows.levels[each]) for each in chunks]
        return torch.cat(scores).cpu().numpy()

    def backward(self, by_scores: Matrix, by_last_units: Matrix | None = None) -> Matrix:
        assert by_last_units is None
        loss = self._scores @ torch.from_numpy(by_scores).to(self._device)
        return gradients(loss, self._weights)[0]

    def _through(self, flat: Tensor, numbers: Matrix, levels: np.ndarray) -> Tensor:
        of_levels, first, *later = self.layers(flat)
        units = torch.from_numpy(numbers).to(self._device) @ first
        if len(of_levels):
            places = torch.from_numpy(np.maximum(levels, self.firsts)).to(self._device)
            units = units + functional.embedding_bag(places, of_levels, mode="sum")
        for layer in later:
            units = torch.addmm(layer[-1], functional.silu(units), layer[:-1])
        return units.view(-1)
