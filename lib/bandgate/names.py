"""Users' names where only plain characters are safe: folders and MLflow keys."""

import hashlib
import re

_LONGEST = 60


def safe_name(name: str) -> str:
    """`name` if it is plain; otherwise its plain characters and a digest, so that none collide."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:_LONGEST]
    if plain and plain == name:
        return name
    return f"{plain.strip('_') or 'x'}.{hashlib.sha256(name.encode()).hexdigest()[:8]}"
