"""A table in an object store, copied to a local folder by Arrow's file systems."""

import shutil
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from pyarrow import fs

from bandgate.core.errors import BandgateError
from bandgate.io.columnar import is_content, require_no_log

_BYTES_AT_ONCE = 2**24


def download(url: str, folder: Path) -> int:
    """Copy an object, or all below a prefix, into `folder` under its own name. Count the bytes."""
    store, key = fs.FileSystem.from_uri(quote(url, safe="%/:=&?@+$,;"))
    top = store.get_file_info(key)
    if top.type == fs.FileType.NotFound:
        raise BandgateError("there is no such object or prefix. Check the bucket and the key.")
    name = "table" if top.base_name.startswith(".") else top.base_name
    copies = {folder / name: top}
    if not top.is_file:
        listed = store.get_file_info(fs.FileSelector(key, recursive=True))
        below = {PurePosixPath(each.path).relative_to(key): each for each in listed}
        require_no_log(below)
        copies = {
            folder / name / at: each
            for at, each in below.items()
            if each.is_file and is_content(at)
        }
        (folder / name).mkdir()
    size = sum(each.size for each in copies.values())
    if size > (free := shutil.disk_usage(folder).free):
        raise BandgateError(
            f"its {size / 1e9:,.1f} GB do not fit the {free / 1e9:,.1f} GB that are free for the "
            "snapshot. Name a narrower prefix, or set BANDGATE_HOME to a larger disk."
        )
    for file, each in copies.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        fs.copy_files(each.path, str(file.absolute()), store, chunk_size=_BYTES_AT_ONCE)
    return size
