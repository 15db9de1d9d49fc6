"""The built wheel, installed with no extra in an environment that knows nothing of the checkout."""

import subprocess
import sys
import venv
from importlib import metadata

from packaging.requirements import Requirement

from tests.manual import ROOT


def install(folder):
    """Its site-packages and its command. The dependencies are links to those of this Python."""
    build = [sys.executable, "-m", "build", "--no-isolation", "-o", folder / "dist", ROOT]
    subprocess.run(build, check=True)
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-index"]
    subprocess.run([*pip, "--no-deps", *folder.glob("dist/*.whl")], check=True)

    [site] = folder.glob("lib/*/site-packages")
    [wheel] = metadata.distributions(path=[str(site)])
    for package in _needed(wheel, "", {}).values():
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / name).is_symlink():
                (site / name).symlink_to(package.locate_file(name))
    return site, folder / "bin/bandgate"


def _needed(package, extra, found):
    for each in map(Requirement, package.requires or ()):
        if not each.marker or each.marker.evaluate({"extra": extra}):
            for wanted in ("", *each.extras):
                if (key := (each.name, wanted)) not in found:
                    found[key] = metadata.distribution(each.name)
                    _needed(found[key], wanted, found)
    return found
