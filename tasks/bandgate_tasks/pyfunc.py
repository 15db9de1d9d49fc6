"""A bandgate model as MLflow loads it. This very file is stored with each registered model.

Its inputs are in its metadata, not its signature. MLflow would refuse whole numbers for floats, and
even under `AnyType` would drop `history` and columns whose names differ in case.
"""

import logging
import sys
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext


class GatedModel(PythonModel):
    """Rows in, `score` and `alert` out, and with the parameter `reasons` so many of those."""

    def load_context(self, context: PythonModelContext) -> None:
        """Where bandgate is not installed, the copy that came with the model stands in."""
        sys.path.append(context.artifacts["library"])
        from bandgate.serving import Model

        self._model = Model.load(Path(context.artifacts["pack"]))

    def predict(
        self,
        context: PythonModelContext,
        model_input: pd.DataFrame,
        params: dict[str, Any] | None = None,
    ) -> pd.DataFrame:
        """MLflow hands over a frame, a list of records or a mapping of columns.

        For a model with history features, it may be a mapping of such `rows` and their `history`.
        """
        from bandgate.io.arrow import to_frame

        rows, earlier = model_input, {}
        try:
            if isinstance(rows, dict) and rows.keys() == {"rows", "history"}:
                # As a frame, so that no request can name a file of this machine.
                rows, earlier = rows["rows"], {"history": to_frame(rows["history"])}
            scored = self._model.score(rows, reasons=(params or {}).get("reasons", 0), **earlier)
        except ValueError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        for finding in scored.attrs.get("findings", ()):  # Python shows a warning only once
            logging.getLogger("bandgate").warning("%s", finding["message"])
        for name in scored.columns[2:]:  # MLflow would write a missing reason as NaN, not as null
            scored[name] = scored[name].astype(object).where(scored[name].notna(), None)
        return scored


set_model(GatedModel())
