"""What every command shares: one-line errors, and stopping at Ctrl-C."""

import atexit
import ctypes
import gc
import os
import platform
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from dsmvc_jax.errors import DSMVCError

_INTERRUPTED_STATUS = 130
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from malloc.h


def run_command(main: Callable[[Sequence[str]], None], **options: Any) -> None:
    """Call `absl.app.run(main, **options)`, with a user error as one line and a non-zero exit."""
    signal.signal(signal.SIGINT, _exit_on_interrupt)
    from absl import app, logging

    def run_main(argv: Sequence[str]) -> None:
        logging.set_verbosity(logging.FATAL)  # JAX and Orbax log through absl
        try:
            main(argv)
        except (DSMVCError, OSError) as error:
            sys.exit(f"error: {error}")
        except MemoryError:
            sys.exit("error: there is not enough memory for this input.")
        except RuntimeError as error:
            if not str(error).startswith("RESOURCE_EXHAUSTED"):  # XLA has no exception class for it
                raise
            sys.exit(
                "error: the device ran out of memory. If it is a GPU, stop other jobs on it, or "
                "set JAX_PLATFORMS=cpu."
            )

    # Garbage collection of the imported libraries, at start and at exit, would take a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    _configure_malloc()
    sys.unraisablehook = _report_unraisable
    app.run(run_main, **options)


def _configure_malloc() -> None:
    """Stop glibc from unmapping each block's scratch memory, and from using per-thread arenas."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 2**25)
        mallopt(_TRIM_THRESHOLD, 2**28)
        mallopt(_ARENA_MAX, 1)


def _exit_on_interrupt(*_: object) -> NoReturn:
    """Exit at once, as every write is atomic.

    A KeyboardInterrupt is unreliable: imports and garbage-collection callbacks can suppress it.
    """
    os.write(2, b"\nInterrupted. The same command continues from here.\n")
    os._exit(_INTERRUPTED_STATUS)


def _report_unraisable(unraisable: Any) -> None:
    """Suppress the traceback that each pending Orbax write prints after one has failed."""
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)
