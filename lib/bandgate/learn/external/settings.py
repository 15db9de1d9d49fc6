"""An unfitted estimator from an arm's `estimator`, its settings and a seed."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import JsonValue
from sklearn.base import clone

from bandgate.core.errors import BandgateError, suggest
from bandgate.learn.external.boosters import CatBoost, booster_of
from bandgate.learn.external.scores import cause, scoring_method
from bandgate.learn.plugins import Keywords

_SEEDS = ("random_state", "random_seed", "seed")
_MISSPELT = 0.85  # a name's likeness to a known one


def unfitted(source: Any, settings: Mapping[str, JsonValue], seed: int) -> Any:
    """`source` is a class, a function that returns an estimator, or an estimator to clone.

    A setting goes to `source` if it names it, and otherwise to the estimator's `set_params`.
    """
    given = {key: _with_class_keys(value) for key, value in settings.items()}
    for key in (key for key in given if key.rpartition("__")[2] in _SEEDS):
        raise BandgateError(
            f"`{key}` would make every seed the same fit. Remove it: the study's `seed` sets it."
        )
    try:
        estimator = _made(source, given)
        parts = [estimator, *estimator.get_params(deep=True).values()]
        for part in parts:
            if hasattr(part, "get_params") and not isinstance(part, type):
                part.set_params(**_imposed(part, seed))
    except BandgateError:
        raise
    except Exception as error:
        raise BandgateError(f"the estimator cannot be made. {cause(error)}") from error
    if not booster_of(estimator):
        scoring_method(estimator)
    return estimator


def _made(source: Any, given: Mapping[str, Any]) -> Any:
    if callable(source):
        keywords = Keywords(source)
        named = {key: value for key, value in given.items() if key in keywords.named}
        is_class = isinstance(source, type)
        if keywords.takes_any and not is_class:
            named = {key: value for key, value in given.items() if "__" not in key}
        estimator = source(**(named if is_class else keywords.checked(named)))
    else:
        estimator, named = clone(source), {}
    for method in ("fit", "get_params", "set_params"):
        if not callable(getattr(estimator, method, None)):
            raise BandgateError(
                f"{type(estimator).__name__} has no method `{method}`, so it is no scikit-learn "
                "estimator. Name one, or name a learner of your own under `learner`."
            )
    rest = {key: value for key, value in given.items() if key not in named}
    for key in rest:
        _require_setting(estimator, key)
    estimator.set_params(**rest)
    return estimator


def _require_setting(estimator: Any, key: str) -> None:
    """XGBoost and LightGBM take any keyword, and would ignore one that they do not know."""
    step, _, name = key.rpartition("__")
    settings = estimator.get_params(deep=True)
    if key in settings:
        return
    if hasattr(owner := settings.get(step) if step else estimator, "get_params"):
        keywords, library = Keywords(type(owner)), booster_of(owner)
        further = library.further_settings() if library else ()
        known = [*owner.get_params(deep=False), *keywords.named, *further]
        misspelt = get_close_matches(name, known, cutoff=_MISSPELT)
        if name in known or (keywords.takes_any and not library and not misspelt):
            return
        settings |= dict.fromkeys(f"{step}__{each}" if step else each for each in known)
    raise BandgateError(f"there is no setting {key!r}. {suggest(key, settings)}")


def _imposed(part: Any, seed: int) -> dict[str, Any]:
    """The seed, whatever the user's code set, and a library's settings where it set none."""
    library, own = booster_of(part), part.get_params(deep=False)
    seeds = [key for key in _SEEDS if key in own] or (
        ["random_seed"] if library is CatBoost else []
    )
    unset = {k: v for k, v in (library.quiet if library else {}).items() if not own.get(k)}
    if own.get("force_row_wise"):  # LightGBM refuses it beside the other layout.
        unset.pop("force_col_wise", None)
    return unset | dict.fromkeys(seeds, seed)


def _with_class_keys(value: JsonValue) -> Any:
    """A study's keys are text, and those of `class_weight: {0: 1, 1: 10}` must be numbers."""
    if isinstance(value, dict) and value.keys() <= {"0", "1"}:
        return {int(key): each for key, each in value.items()}
    return value
