"""A user's plug-in without packaging: `path/to/file.py:name`."""

import ast
import hashlib
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from bcsbench.errors import InputError, unknown
from bcsbench.files import user_path

MODULE_PREFIX = "_bcsbench_script_"
_helpers: dict[str, Path] = {}


def load_object(name: str) -> Any:
    file, _, attribute = name.rpartition(":") if ".py:" in name else (name, "", "")
    module = load_script(user_path(file))
    own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
    if not attribute:
        raise InputError(f"Say what to take from {file}, as in {file}:{own[-1] if own else 'name'}.")
    if not hasattr(module, attribute):
        raise unknown(f"name in {file}", attribute, own)
    return getattr(module, attribute)


def load_script(path: Path) -> ModuleType:
    """Run a file once for each version of it. As for any script, it can import what lies beside it."""
    if not path.is_file():
        raise InputError(f"The plug-in file {path} does not exist.")
    path = path.resolve()
    files = script_files(path)
    name = MODULE_PREFIX + hashlib.sha256(repr([(file, file.read_bytes()) for file in files]).encode()).hexdigest()[:16]
    if name in sys.modules:
        return sys.modules[name]
    # Another script's helper of the same name, or an earlier version of this one's, must not stand in for it.
    for helper in [helper for helper in _helpers if helper in sys.modules]:
        del sys.modules[helper]
    if str(path.parent) in sys.path:
        sys.path.remove(str(path.parent))
    sys.path.insert(0, str(path.parent))
    spec = spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        exec(
            compile(path.read_bytes(), path, "exec"), vars(module)
        )  # from source: cached bytecode may be a second stale
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise InputError(f"{path} failed to load ({error!r}). Mend the file.") from error
    finally:
        located = {key: Path(getattr(each, "__file__", None) or "") for key, each in list(sys.modules.items())}
        _helpers.update({key: file for key, file in located.items() if file in files[1:]})
    return module


def script_files(script: Path) -> list[Path]:
    """A script, then the modules and packages beside it that it imports, directly or not."""
    files = [script]
    for file in files:
        for name in sorted(_imported_names(file)):
            beside = [script.parent / f"{name}.py", *sorted((script.parent / name).rglob("*.py"))]
            files += [each for each in beside if each.is_file() and each not in files]
    return files


def _imported_names(file: Path) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError):  # running it gives the better message
        return set()
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module}
    return {name.partition(".")[0] for name in names} - {"bcsbench"}
