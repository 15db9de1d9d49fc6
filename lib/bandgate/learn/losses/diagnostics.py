"""What the band loss saw in one step."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor

from bandgate.learn.losses.contest import Term


@dataclass(frozen=True, slots=True)
class BandTerm(Term):
    """One class's part of the band loss, with its entry in each of the `Diagnostics`."""

    t_alpha: float = math.nan
    t_beta: float = math.nan
    tau_eff: float = math.nan
    zero_scale: bool = False
    band_neg_count: int = 0
    grad_pos_count: int = 0
    pauc_var: float = math.nan


@dataclass(frozen=True, slots=True, eq=False)
class Diagnostics(Mapping[str, Tensor]):
    """One value per class in each field, NaN where it is undefined. Fields are also keys.

    `t_alpha` and `t_beta` are the band's upper and lower edges, and `tau_eff` is the sigmoid's
    width. `zero_scale` says that tied scores left no scale. `band_neg_count` counts the pool's
    negatives in the band and `grad_pos_count` the live positives, on all ranks. `pauc_var` is the
    variance over positives of the share of the band that each outranks.
    """

    t_alpha: Tensor
    t_beta: Tensor
    tau_eff: Tensor
    zero_scale: Tensor
    band_neg_count: Tensor
    grad_pos_count: Tensor
    pauc_var: Tensor

    @classmethod
    def of(cls, terms: Sequence[BandTerm], device: torch.device) -> "Diagnostics":
        """Collect the classes' values."""
        columns = ([getattr(term, field.name) for term in terms] for field in fields(cls))
        return cls(*(torch.tensor(column, device=device) for column in columns))

    def __getitem__(self, name: str) -> Tensor:
        if name not in list(self):
            raise KeyError(name)
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in fields(self))

    def __len__(self) -> int:
        return len(fields(self))
