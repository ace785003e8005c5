import importlib.util
import os
import tempfile

import jaxtyping
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Set before JAX is imported, here and in the commands that tests start. Tests share compiled
# programs through a cache of their own, and a GPU gives exact, repeatable float32.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", tempfile.mkdtemp(prefix="dsmvc-tests-"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Level 1 compiles faster than the default, and gives the same results.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_gpu_deterministic_ops=true --xla_backend_optimization_level=1"
)
# The pytest workers occupy every core, so the thread pools of XLA, OpenMP and BLAS only contend.
for variable in ("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

# Check the shape annotations of the maths at run time, so that they stay true.
if importlib.util.find_spec("beartype"):
    jaxtyping.install_import_hook("dsmvc_jax.maths", "beartype.beartype")


@pytest.fixture
def skip_xla_optimizations():
    """For programs that take longer to compile than to run, and that no other test shares."""
    import jax

    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
