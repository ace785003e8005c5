"""The commands' cache of compiled programs. A cache error never fails a job."""

import contextlib
import os
import re
import warnings
from pathlib import Path
from typing import Any

import jax

from dsmvc_jax.runtime.files import get_cache_directory

_CACHE_ERROR = r"Error (reading|writing) persistent compilation cache entry for '(.*?)'"


def enable_compilation_cache() -> None:
    """Cache compiled programs in the user's cache directory, or in JAX_COMPILATION_CACHE_DIR."""
    root = get_cache_directory()
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and root.is_absolute():  # else, no $HOME
        jax.config.update("jax_compilation_cache_dir", str(root / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

    show = warnings.showwarning

    def handle_warning(message: Any, *args: Any, **kwargs: Any) -> None:
        if match := re.match(_CACHE_ERROR, str(message)):
            _delete_entries(program=match[2])
        else:
            show(message, *args, **kwargs)

    warnings.filterwarnings("always", _CACHE_ERROR)
    warnings.showwarning = handle_warning


def _delete_entries(program: str) -> None:
    """Delete a program's entries, since JAX never replaces a corrupt one."""
    directory = Path(jax.config.values["jax_compilation_cache_dir"])
    with contextlib.suppress(OSError):  # a read-only cache only costs compilation time
        for entry in directory.glob(f"{program}-*-cache"):
            entry.unlink(missing_ok=True)
