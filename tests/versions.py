"""What differs with the oldest libraries that the package allows."""

import sklearn
from sqlalchemy import make_url

QUESTION_MARK = "?" if make_url("sqlite:///%3F").database == "?" else ""
"""For a folder's name. It is empty where bandgate has to refuse such a home."""

OLD_SKLEARN = sklearn.__version__.startswith("1.7.")
"""It does not name a missing column, and its fits differ a little."""
