"""What the installed SQLAlchemy can open."""

from sqlalchemy import make_url

QUESTION_MARK = "?" if make_url("sqlite:///%3F").database == "?" else ""
"""For a folder's name. It is empty where bandgate has to refuse such a home."""
