"""Connects PyTorch to specinf's CPU back end when it is imported, then runs the user's own hook.

`specinf train` and `specinf offline` put this folder first on PYTHONPATH. It runs in every Python
that they start, so it imports next to nothing until PyTorch comes.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from ctypes import CDLL
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _give_up(error: Exception) -> None:
    """A trainer goes on without specinf. A filler that cannot be gated must not run."""
    filler = os.environ.get("SPECINF_ROLE") == "filler"
    outcome = "this filler will not run" if filler else "training goes on, and is not filled"
    import contextlib

    with contextlib.suppress(OSError, ValueError):
        os.write(2, f"specinf: cannot connect to PyTorch: {error!r}; {outcome}\n".encode())
    if filler:
        os._exit(1)


def _prepare() -> CDLL | None:
    try:
        import ctypes

        library = ctypes.CDLL(os.path.join(os.path.dirname(_FOLDER), "libspecinf_cpu.so"))
        return library if library.specinf_cpu_prepare() else None
    except Exception as error:
        _give_up(error)
        return None


def _exempt_loader_workers(library: CDLL) -> None:
    # Every worker calls this first, however it was started.
    handling = sys.modules["torch.utils.data._utils.signal_handling"]
    set_handlers = handling._set_worker_signal_handlers

    def start_worker() -> None:
        library.specinf_cpu_exempt()
        set_handlers()

    vars(handling)["_set_worker_signal_handlers"] = start_worker


def _connect(library: CDLL, torch: ModuleType) -> None:
    try:
        _exempt_loader_workers(library)
        library.specinf_cpu_begin_test()
        torch.empty(0).t()
        library.specinf_cpu_end_test()
    except Exception as error:
        _give_up(error)


class _TorchFinder:
    """Lets the other finders find PyTorch, and wraps the running of its top module.

    It stays on `sys.meta_path`: a removal would make an import in another thread skip a finder.
    """

    _used = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch" or self._used or self not in sys.meta_path:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (
            each.find_spec(name, path, target) for each in others if hasattr(each, "find_spec")
        )
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None or spec.origin is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_connect(module: ModuleType) -> None:
            # Another import hook may have had this wrap one loader twice.
            if module.__name__ != "torch" or self._used:
                return execute(module)
            self._used = True
            library = _prepare()
            try:
                execute(module)
            except BaseException:
                self._used = False
                raise
            return None if library is None else _connect(library, module)

        try:
            vars(spec.loader)["exec_module"] = execute_and_connect
        except TypeError as error:
            _give_up(error)
        return spec


def _run_users_own() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


sys.meta_path.insert(0, _TorchFinder())
_run_users_own()
