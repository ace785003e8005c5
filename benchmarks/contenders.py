"""The train steps that `step_time` compares, each set up on the same kind of generated data."""

import ctypes
import dataclasses
import platform
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dsmvc_jax.model.ensemble import make_network
from dsmvc_jax.model.networks import Network
from dsmvc_jax.recipes import PAPER, Recipe
from dsmvc_jax.training.plan import get_loss_weights

POOL_ROWS = 2048


@dataclasses.dataclass(frozen=True)
class Case:
    """One row of the benchmark."""

    shape: str
    widths: tuple[int, ...]
    n_clusters: int
    batch_size: int
    on_gpu: bool
    seeds: int = 1
    sample_pairs: bool = False

    @property
    def recipe(self) -> Recipe:
        """The `paper` recipe with this case's `sample_pairs`."""
        return dataclasses.replace(PAPER, sample_pairs=self.sample_pairs)

    @property
    def network(self) -> Network:
        """The network at this case's view widths."""
        return make_network(self.recipe, self.widths, self.n_clusters)

    @property
    def steps(self) -> int:
        """Steps per timed call: a chunk, as in training, or fewer where that would take long."""
        return PAPER.chunk_steps if self.on_gpu else min(PAPER.chunk_steps, 4096 // self.batch_size)

    @property
    def flops(self) -> int:
        """Matmul work of one step of all seeds: a forward pass and two gradients per layer."""
        n_views, hidden, latent = len(self.widths), PAPER.hidden, PAPER.latent_size
        outer = sum(self.widths) * hidden[0]
        inner = n_views * int(np.dot(hidden[:-1], hidden[1:]))
        # The encoders' first layer needs no gradient for its input.
        encoders = 2 * outer + 3 * (inner + n_views * hidden[-1] * 2 * latent)
        decoders = 3 * (outer + inner + n_views * hidden[-1] * latent)
        passes = 3 if self.sample_pairs else n_views + 1
        return 2 * self.seeds * self.batch_size * (encoders + passes * decoders)

    def generate_data(self) -> tuple[np.ndarray, np.ndarray]:
        """Generate random rows, and a log target for each."""
        rng = np.random.default_rng(0)
        rows = rng.normal(scale=0.2, size=(POOL_ROWS, sum(self.widths)))
        target = rng.dirichlet(np.ones(self.n_clusters), POOL_ROWS)
        return rows.astype(np.float32), np.log(target).astype(np.float32)


class Contender(NamedTuple):
    """A train step that is ready to be timed."""

    steps: int
    run: Callable[[], float]  # runs `steps` steps, blocks until they finish, and returns a loss
    gpu_peak_bytes: Callable[[], int]


def make_jax_contender(case: Case) -> Contender:
    """Set up the compiled program that training calls, with its per-chunk host work, for `case`."""
    import jax

    from dsmvc_jax.model.inference import NetworkInputs
    from dsmvc_jax.model.networks import init_params
    from dsmvc_jax.training.plan import draw_chunk_inputs
    from dsmvc_jax.training.step import get_jitted_train_chunk, init_state

    rows, log_target = case.generate_data()
    pool = jax.device_put(
        NetworkInputs(rows[None], np.ones((len(case.widths), POOL_ROWS), np.float32))
    )
    targets = jax.device_put(np.stack([log_target] * case.seeds))
    rngs = [np.random.default_rng(seed) for seed in range(case.seeds)]
    state = jax.device_put(init_state(init_params(case.network, rngs)))
    rates = np.full((case.seeds, case.steps), PAPER.learning_rate)
    recipe = dataclasses.replace(case.recipe, batch_size=case.batch_size)
    train_chunk = get_jitted_train_chunk(case.network, case.batch_size)
    options = {"network": case.network, "sample_pairs": case.sample_pairs}

    def get_arguments() -> tuple:
        return state, pool, targets, *draw_chunk_inputs(recipe, rngs, POOL_ROWS, rates, joint=True)

    def run() -> float:
        nonlocal state
        state, terms = train_chunk(*get_arguments(), **options)
        return float(np.sum(np.asarray(terms)))

    def get_peak_bytes() -> int:
        # The allocator's own peak would count the scratch space of XLA's autotuner.
        memory = train_chunk.lower(*get_arguments(), **options).compile().memory_analysis()
        assert memory is not None
        return memory.argument_size_in_bytes + memory.temp_size_in_bytes

    return Contender(case.steps, run, get_peak_bytes)


def make_torch_contender(
    case: Case, *, batched: bool = True, compiled: bool = False, onednn: bool = False
) -> Contender:
    """Set up the PyTorch reference.

    Args:
        case: The shapes and batch size.
        batched: Use `Batched` with fused Adam and, on a GPU, a CUDA graph; otherwise `Plain`.
        compiled: Apply `torch.compile` to the loss.
        onednn: Run the matmuls through oneDNN.

    Returns:
        The contender.
    """
    import torch

    from benchmarks import torch_reference as reference

    device = "cuda" if case.on_gpu else "cpu"
    torch.set_default_device(device)
    reference.configure_torch()
    if batched:
        _disable_heap_trimming()
    network, n_views = case.network, len(case.widths)
    rows, log_target = (torch.tensor(array) for array in case.generate_data())
    weights = get_loss_weights(case.recipe, joint=True)._asdict()
    graphed = batched and case.on_gpu
    runs = (case.seeds,) if batched else ()
    models: list[torch.nn.Module]
    if batched:
        layer = reference.OneDnnLinear if onednn else reference.StackedLinear
        models = [reference.Batched(network, case.seeds, layer)]
    else:
        models = [reference.Plain(network) for _ in range(case.seeds)]
    optimisers = [
        torch.optim.Adam(
            model.parameters(), PAPER.learning_rate, fused=batched or None, capturable=graphed
        )
        for model in models
    ]
    torch.set_default_device(None)  # as a mode it would slow every eager call

    def compute_loss(model: torch.nn.Module) -> torch.Tensor:
        index = torch.randint(POOL_ROWS, (*runs, case.batch_size), device=device)
        batch = rows[index]
        noise = torch.randn(*runs, n_views, case.batch_size, PAPER.latent_size, device=device)
        offset_device = device if batched else "cpu"
        if case.sample_pairs:
            offsets = torch.randint(1, n_views, (1,), device=offset_device)
        else:
            offsets = torch.arange(1, n_views, device=offset_device)
        return reference.compute_total_loss(
            model(batch, log_target[index], noise, offsets), weights
        )

    forward = torch.compile(compute_loss, dynamic=False) if compiled else compute_loss
    last_loss = torch.zeros((), device=device)

    def run_step() -> None:
        for model, optimiser in zip(models, optimisers, strict=True):
            optimiser.zero_grad()
            value = forward(model)
            value.backward()
            optimiser.step()
            last_loss.copy_(value.detach())

    launch_step = _capture_cuda_graph(run_step) if graphed else run_step
    # Without a graph, a call has no fixed overhead to amortise, so a few steps suffice.
    steps = case.steps if graphed else max(1, case.steps // 8 // case.seeds)

    def run() -> float:
        for _ in range(steps):
            launch_step()
        return last_loss.item()

    return Contender(steps, run, torch.cuda.max_memory_allocated)


def _disable_heap_trimming() -> None:
    """Stop glibc from returning freed memory to the system, which causes page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def _capture_cuda_graph(run_step: Callable[[], None]) -> Callable[[], None]:
    """Capture the whole step, optimiser included, and return a function that replays it."""
    import torch

    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            run_step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run_step()
    # The graph holds raw pointers, so the closure must keep the step's tensors alive.
    return lambda _owner=run_step: graph.replay()  # type: ignore[misc]


CONTENDERS: dict[str, Callable[[Case], Contender]] = {
    "torch_eager": lambda case: make_torch_contender(case, batched=False),
    "torch_batched": make_torch_contender,
    "torch_compiled": lambda case: make_torch_contender(case, compiled=True),
    "torch_onednn": lambda case: make_torch_contender(case, onednn=True),
    "torch_onednn_compiled": lambda case: make_torch_contender(case, onednn=True, compiled=True),
    "ours": make_jax_contender,
}


def get_contender_names(on_gpu: bool) -> list[str]:
    """List the keys of `CONTENDERS` that can run here. oneDNN needs `on_gpu` to be false."""
    import torch

    has_onednn = not on_gpu and torch.backends.mkldnn.is_available()
    return [name for name in CONTENDERS if has_onednn or "onednn" not in name]
