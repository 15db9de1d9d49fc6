"""XGBoost, LightGBM and CatBoost: their native formats, margins and exact contributions.

Each library is imported only once a model of its own is met.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate.core.errors import BandgateError, listing

Rows: TypeAlias = pd.DataFrame | NDArray[np.float32]
"""Named columns, or for speed the encoded rows of a model that was fitted here."""

_REFUSED_IN_NAMES = re.compile(r'[\[\]<{}":,\s]')
_MISSING = "bandgate_missing"
_OF_XGBOOST = (
    *("eta", "alpha", "lambda", "min_split_loss", "nthread", "updater", "refresh_leaf"),
    *("process_type", "default_direction", "max_cached_hist_node", "disable_default_eval_metric"),
    *("sample_type", "normalize_type", "rate_drop", "one_drop", "skip_drop", "feature_selector"),
    *("top_k", "huber_slope", "quantile_alpha", "tweedie_variance_power", "num_class"),
    *("seed_per_iteration", "boost_from_average", "sparse_threshold"),
)


class Booster(ABC):
    """A fitted model, from the library's scikit-learn estimator or from its own interface."""

    file: ClassVar[str]
    quiet: ClassVar[dict[str, Any]]
    """Settings for one thread, no output and categories, unless the user gives them."""
    stopping: ClassVar[tuple[str, ...]]
    """The settings that ask for early stopping."""

    def __init__(self, model: Any) -> None:
        self.model = model

    @classmethod
    @abstractmethod
    def load(cls, path: Path) -> Self:
        """What `save` wrote."""

    def save(self, path: Path) -> None:
        """In the library's own format, which holds no code."""
        self.model.save_model(str(path))

    @abstractmethod
    def margins(self, rows: Rows) -> NDArray[np.floating]:
        """Raw scores, which do not saturate as probabilities do."""

    @abstractmethod
    def shapley_values(self, rows: Rows) -> NDArray[np.floating] | None:
        """Each column's part of the margin, and last the bias, if the library can give them."""

    @classmethod
    def further_settings(cls) -> Collection[str]:
        """What the library reads, besides the keywords that its estimators name."""
        return ()

    @property
    @abstractmethod
    def names(self) -> Sequence[str]:
        """The columns that it was fitted on, or none if they had no names."""

    @abstractmethod
    def as_trained(self, raw: pd.DataFrame) -> pd.DataFrame:
        """A table's columns, in the model's order, with categories as the model knows them."""

    @classmethod
    def for_fitting(cls, frame: pd.DataFrame) -> pd.DataFrame:
        """With `_` for each character that the library refuses in a name."""
        names = pd.Index([_REFUSED_IN_NAMES.sub("_", name) for name in frame])
        twice = names.duplicated(keep=False)
        return frame.set_axis(
            [f"{n}_{at}" if twice[at] else n for at, n in enumerate(names)], axis=1
        )

    @classmethod
    def fit_arguments(cls, frame: pd.DataFrame) -> dict[str, Any]:
        return {}

    @classmethod
    @abstractmethod
    def stopping_arguments(cls, rows: pd.DataFrame, labels: Any, weights: Any) -> dict[str, Any]:
        """The arguments of `fit` that stop it early on these rows."""


class XGBoost(Booster):
    file = "xgboost.ubj"
    quiet: ClassVar[dict[str, Any]] = {"n_jobs": 1, "enable_categorical": True}
    stopping = ("early_stopping_rounds",)

    def __init__(self, model: Any) -> None:
        super().__init__(model.get_booster() if hasattr(model, "get_booster") else model)
        self._missing = float(getattr(model, "missing", self.model.attr(_MISSING) or np.nan))

    @classmethod
    def load(cls, path: Path) -> Self:
        import xgboost

        return cls(xgboost.Booster({"nthread": 1}, model_file=path))

    def save(self, path: Path) -> None:
        """The value that stands for a gap is a setting of the estimator, and not of its booster."""
        self.model.set_attr(**{_MISSING: str(self._missing)})
        super().save(path)

    @classmethod
    def further_settings(cls) -> Collection[str]:
        return _OF_XGBOOST

    def margins(self, rows: Rows) -> NDArray[np.floating]:
        return self._predict(rows, output_margin=True)

    def shapley_values(self, rows: Rows) -> NDArray[np.floating]:
        return self._predict(rows, pred_contribs=True)

    @property
    def names(self) -> Sequence[str]:
        return self.model.feature_names or ()

    @classmethod
    def for_fitting(cls, frame: pd.DataFrame) -> pd.DataFrame:
        if not frame.select_dtypes("category").columns.empty:
            cls._require_categories()
        return super().for_fitting(frame)

    @staticmethod
    def _require_categories() -> None:
        """An older XGBoost takes a frame of pandas 3 for an array, and so codes for amounts."""
        import xgboost

        if tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 2):
            raise BandgateError(
                f"XGBoost {xgboost.__version__} would take categories for numbers. Upgrade it to "
                "3.2 or newer."
            )

    def as_trained(self, raw: pd.DataFrame) -> pd.DataFrame:
        """XGBoost refuses a category that it never saw, so that one becomes a gap."""
        kinds = self.model.feature_types or ()
        if not (columns := [raw.columns[at] for at, kind in enumerate(kinds) if kind == "c"]):
            return raw
        self._require_categories()
        stored = self.model.get_categories(export_to_arrow=True).to_arrow()
        known = {name: values for name, (_, values) in zip(raw, stored, strict=False)}
        if lost := [name for name in columns if known.get(name) is None]:
            raise BandgateError(
                f"It does not record which code it gave each category of {listing(lost)}, as "
                "XGBoost does since 3.1. Log it in a pipeline with its encoder."
            )
        return raw.assign(**{n: _categorical(raw[n], known[n].to_pylist()) for n in columns})

    @classmethod
    def stopping_arguments(cls, rows: pd.DataFrame, labels: Any, weights: Any) -> dict[str, Any]:
        return {"eval_set": [(rows, labels)], "sample_weight_eval_set": [weights], "verbose": False}

    def _predict(self, rows: Rows, **output: bool) -> NDArray[np.floating]:
        import xgboost

        matrix = xgboost.DMatrix(rows, missing=self._missing, enable_categorical=True, nthread=1)
        rounds = (0, int(self.model.attr("best_iteration") or -1) + 1)
        return self.model.predict(matrix, iteration_range=rounds, validate_features=False, **output)


class LightGBM(Booster):
    file = "lightgbm.txt"
    quiet: ClassVar[dict[str, Any]] = {
        "n_jobs": 1,
        "verbose": -1,
        "deterministic": True,
        "force_col_wise": True,
    }
    stopping = (
        "early_stopping_rounds",
        "early_stopping_round",
        "early_stopping",
        "n_iter_no_change",
    )

    def __init__(self, model: Any) -> None:
        super().__init__(getattr(model, "booster_", model))

    @classmethod
    def load(cls, path: Path) -> Self:
        import lightgbm

        return cls(lightgbm.Booster(model_str=path.read_text(encoding="utf-8")))

    def margins(self, rows: Rows) -> NDArray[np.floating]:
        return self.model.predict(rows, raw_score=True, num_threads=1)

    def shapley_values(self, rows: Rows) -> NDArray[np.floating] | None:
        if self.model.params.get("linear_tree"):
            return None
        return self.model.predict(rows, pred_contrib=True, num_threads=1)

    @classmethod
    def further_settings(cls) -> Collection[str]:
        """LightGBM lists its parameters and their aliases, but in no public function."""
        from lightgbm.basic import _ConfigAliases

        return [
            name for names in _ConfigAliases._get_all_param_aliases().values() for name in names
        ]

    @property
    def names(self) -> Sequence[str]:
        names = self.model.feature_name()
        return () if names[0] == "Column_0" else names

    def as_trained(self, raw: pd.DataFrame) -> pd.DataFrame:
        """It stores each pandas column's categories, in order, but not which column had them."""
        stored = self.model.pandas_categorical or []
        text = [name for name in raw if not pd.api.types.is_numeric_dtype(raw[name])]
        marked = self.model.params.get("categorical_feature") or self.model.params.get(
            "categorical_column", ()
        )
        either = [name for at, name in enumerate(raw) if name in text or at in marked]
        columns = text if len(text) == len(stored) else either
        if len(columns) != len(stored):
            raise BandgateError(
                f"It stores the categories of {len(stored)} columns, and is given {len(columns)}: "
                f"{listing(columns)}. Log it in a pipeline with its encoder."
            )
        return raw.assign(
            **{n: _categorical(raw[n], known) for n, known in zip(columns, stored, strict=True)}
        )

    @classmethod
    def stopping_arguments(cls, rows: pd.DataFrame, labels: Any, weights: Any) -> dict[str, Any]:
        return {"eval_X": rows, "eval_y": labels, "eval_sample_weight": [weights]}


class CatBoost(Booster):
    file = "catboost.cbm"
    quiet: ClassVar[dict[str, Any]] = {"thread_count": 1, "allow_writing_files": False}
    stopping = ("early_stopping_rounds", "od_wait", "od_type", "use_best_model")

    @classmethod
    def load(cls, path: Path) -> Self:
        import catboost

        return cls(catboost.CatBoost().load_model(str(path)))

    def margins(self, rows: Rows) -> NDArray[np.floating]:
        import catboost

        return catboost.CatBoost.predict(self.model, self._pool(rows), thread_count=1)

    def shapley_values(self, rows: Rows) -> NDArray[np.floating]:
        return self.model.get_feature_importance(self._pool(rows), "ShapValues", thread_count=1)

    @property
    def names(self) -> Sequence[str]:
        names = self.model.feature_names_
        return () if names[0] == "0" else names

    def as_trained(self, raw: pd.DataFrame) -> pd.DataFrame:
        """CatBoost takes no gap in a category, and nothing says what stood for one in training."""
        columns = raw.columns[self.model.get_cat_feature_indices()]
        if gaps := [name for name in columns if raw[name].hasnans]:
            raise BandgateError(
                f"CatBoost takes no blank category, and {listing(gaps)} has some. Fill them as "
                "was done for training."
            )
        return raw.astype({name: "int64" for name in columns if raw[name].dtype.kind == "f"})

    @classmethod
    def for_fitting(cls, frame: pd.DataFrame) -> pd.DataFrame:
        """A gap is the category -1."""
        codes = {name: frame[name].cat.codes for name in frame.select_dtypes("category")}
        return pd.DataFrame({**frame, **codes})

    @classmethod
    def fit_arguments(cls, frame: pd.DataFrame) -> dict[str, Any]:
        return {"cat_features": list(frame.select_dtypes("integer")), "verbose": False}

    @classmethod
    def stopping_arguments(cls, rows: pd.DataFrame, labels: Any, weights: Any) -> dict[str, Any]:
        import catboost

        categories = cls.fit_arguments(rows)["cat_features"]
        return {"eval_set": catboost.Pool(rows, labels, categories, weight=weights)}

    def _pool(self, rows: Rows) -> Any:
        import catboost

        places = self.model.get_cat_feature_indices()
        if isinstance(rows, np.ndarray):
            rows = pd.DataFrame(rows, columns=self.names)
            for name in rows.columns[places]:
                rows[name] = rows[name].fillna(-1).astype("int64")
        text = self.model.get_text_feature_indices() or None
        return catboost.Pool(rows, cat_features=places, text_features=text, thread_count=1)


BOOSTERS: dict[str, type[Booster]] = {
    "xgboost": XGBoost,
    "lightgbm": LightGBM,
    "catboost": CatBoost,
}


def booster_of(model: object) -> type[Booster] | None:
    """The library of a model. A user's subclass has none, since it may score in its own way."""
    return BOOSTERS.get(type(model).__module__.partition(".")[0])


def _categorical(column: pd.Series, known: Sequence[Any]) -> pd.Categorical:
    """A model that knows none of the values would be judged without the column."""
    values = pd.Index(known)
    if values.inferred_type != "string":
        column = pd.to_numeric(column, errors="coerce").astype("float64").where(column.notna())
        codes = values.astype("float64").get_indexer(column)
    else:
        codes = values.get_indexer(column)
    if (codes < 0).all():
        raise BandgateError(
            f"It knows none of the values of {column.name!r}. Export them as they were in training."
        )
    return pd.Categorical.from_codes(codes, values)
