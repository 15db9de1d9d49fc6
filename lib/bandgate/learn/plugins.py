"""Finding code by `module:attribute`, and checking settings against its signature."""

import ast
import importlib
import importlib.util
import inspect
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from bandgate.core.errors import BandgateError, suggest

_PATH = re.compile(r"(?P<module>\w+(?:\.\w+)*):(?P<attribute>\w+(?:\.\w+)*)")
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def resolve(path: str) -> Callable[..., Any]:
    """Import the function or class that `module:attribute` names."""
    if not callable(found := find(path)):
        raise BandgateError(f"{path} is a {type(found).__name__}. Name a function or a class.")
    return found


def find(path: str) -> Any:
    """Import whatever `module:attribute` names."""
    module, attributes = _import(path)
    found: Any = module
    for attribute in attributes:
        if not hasattr(found, attribute):
            public = [name for name in dir(found) if not name.startswith("_")]
            raise BandgateError(f"{path}: there is no {attribute!r}. {suggest(attribute, public)}")
        found = getattr(found, attribute)
    return found


def _import(path: str) -> tuple[ModuleType, list[str]]:
    if not (form := _PATH.fullmatch(path)) or form["module"].endswith(".py"):
        raise BandgateError(f"{path!r} is not of the form module:attribute, as in acme.losses:f.")
    try:
        return importlib.import_module(form["module"]), form["attribute"].split(".")
    except ModuleNotFoundError as error:
        raise BandgateError(
            f"{path}: Python finds no module {error.name!r}. Install it, or put its folder on "
            "PYTHONPATH."
        ) from error
    except Exception as error:
        raise BandgateError(
            f"{path}: importing it raised {type(error).__name__}: {error}. Repair the module."
        ) from error


def source_files(path: str) -> list[Path]:
    """The named module's file, and those of the uninstalled modules that it imports."""
    return sorted({Path(file) for each in _modules(path) if (file := vars(each).get("__file__"))})


def is_installed(path: str) -> bool:
    """Whether the named module is a library's, and not a file that its user edits."""
    module, _ = _import(path)
    return module.__name__ != "__main__" and not _is_local(module)


def distributions(path: str) -> list[str]:
    """The installed packages that hold the named module, or that its `source_files` import."""
    modules = _modules(path)
    names = {name for each in modules if _is_local(each) for name in _imported_names(each)}
    tops = {name.partition(".")[0] for name in names | {each.__name__ for each in modules}}
    installed = (top for top in tops if top in sys.modules and not _is_local(sys.modules[top]))
    return sorted({name for top in installed for name in _providers().get(top, ())} - {"bandgate"})


_providers = cache(metadata.packages_distributions)


def _modules(path: str) -> set[ModuleType]:
    root, _ = _import(path)
    found, waiting = {root}, [root]
    while waiting:
        for name in _imported_names(waiting.pop()):
            module = sys.modules.get(name)
            if module is not None and module not in found and _is_local(module):
                found.add(module)
                waiting.append(module)
    return found


def _imported_names(module: ModuleType) -> Iterator[str]:
    """From its source, since a constant that it imports does not say where it came from."""
    try:
        tree = ast.parse(Path(module.__file__ or "").read_bytes())
    except (OSError, SyntaxError, ValueError):  # a compiled module
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (module.__package__ or not node.level):
            relative = "." * node.level + (node.module or "")
            base = importlib.util.resolve_name(relative, module.__package__)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _is_local(module: ModuleType) -> bool:
    file = vars(module).get("__file__")
    if not file or module.__name__.partition(".")[0] == "bandgate":
        return False
    return Path(file).is_file() and not is_library(Path(file))


def is_library(file: Path) -> bool:
    """Whether the file came with Python or from an installer, `pip install --target` included."""
    if {"site-packages", "dist-packages"} & set(file.parts):
        return True
    standard = file.is_relative_to(sysconfig.get_path("stdlib"))
    return standard or any(
        file.relative_to(folder).as_posix() in _installed_in(folder) for folder in file.parents
    )


@cache
def _installed_in(folder: Path) -> frozenset[str]:
    """The files that the folder's RECORDs list. An editable install lists none of its sources."""
    records = (file.read_text("utf-8", "replace") for file in folder.glob("*.dist-info/RECORD"))
    return frozenset(line.partition(",")[0] for text in records for line in text.splitlines())


class Keywords:
    """The settings that a callable takes, after its first `leading` positional arguments."""

    def __init__(self, target: Callable[..., Any], *, leading: int = 0) -> None:
        signature = _signature(target)
        taken = signature.bind_partial(*[None] * leading).arguments
        rest = [each for name, each in signature.parameters.items() if name not in taken]
        self.named = {each.name: each for each in rest if each.kind in _BY_NAME}
        self.takes_any = any(each.kind is each.VAR_KEYWORD for each in rest)

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """`given`, with each value converted to its annotated type."""
        for name in given:
            if name not in self.named and not self.takes_any:
                hint = suggest(name, self.named) if self.named else "It takes none."
                raise BandgateError(f"there is no setting {name!r}. {hint}")
        for name, parameter in self.named.items():
            if parameter.default is parameter.empty and name not in given:
                raise BandgateError(f"{name!r} has no default. Give it under `with`.")
        return {name: self._converted(name, value) for name, value in given.items()}

    def _converted(self, name: str, value: Any) -> Any:
        annotation = self.named[name].annotation if name in self.named else Any
        if annotation is inspect.Parameter.empty or isinstance(annotation, str):
            return value
        try:
            adapter = TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))
            return adapter.validate_python(value)
        except PydanticUserError:  # a type that pydantic cannot check
            return value
        except ValidationError as error:
            reason = error.errors()[0]["msg"]
            raise BandgateError(f"{name} cannot be {value!r}. {reason}.") from None


def _signature(target: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(target, eval_str=True)
    except NameError:  # annotations that only a type checker can resolve
        return inspect.signature(target)
    except ValueError as error:  # compiled code
        raise BandgateError(f"{error}. Wrap it in a function that names its settings.") from error
