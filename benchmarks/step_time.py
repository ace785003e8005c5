"""Time one train step of the `paper` recipe, optimiser included, against PyTorch.

python -m benchmarks.step_time [--out=FILE.json] [--shapes=msrc_v1] [--rows=small]
"""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import joblib
from absl import flags

from benchmarks.contenders import get_contender_names
from benchmarks.machine import get_processor_name, measure_matmul_rates
from benchmarks.step_report import draw_chart, format_table
from benchmarks.step_timer import make_cases, measure_cases
from dsmvc_jax.runtime.command import run_command
from experiments.environment import describe_environment
from experiments.paper_sets import PAPER_SETS

ROWS = ("small", "large", "pairs", "seeds")
_OUT = flags.DEFINE_string("out", "results/step_time.json", "JSON to write; a PNG goes beside it.")
_SHAPES = flags.DEFINE_list("shapes", list(PAPER_SETS), "Data sets whose view widths to use.")
_ROWS = flags.DEFINE_list(
    "rows",
    list(ROWS),
    "small: batch 32 or 64; large: 256 and 1,024; pairs: sampled pairs; "
    "seeds: ten at once (GPU only).",
)
_ROUNDS = flags.DEFINE_integer("rounds", 7, "Timed rounds per contender.", lower_bound=1)
flags.register_validator(_SHAPES, lambda names: set(names) <= set(PAPER_SETS), "unknown shape")
flags.register_validator(_ROWS, lambda names: set(names) <= set(ROWS), "unknown kind of row")


def main(_: Sequence[str]) -> None:
    """Time the cases that the flags select, and write the JSON file and the chart."""
    # The contenders share the card, so JAX must not reserve most of it.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    try:
        environment = describe_environment("torch")
    except ModuleNotFoundError:
        sys.exit('error: this benchmark needs PyTorch: pip install ".[torch]"')
    on_gpu = environment["device"] != "cpu"
    device = (
        environment["device"] if on_gpu else f"{get_processor_name()} ({joblib.cpu_count()}-core)"
    )
    rates = measure_matmul_rates(on_gpu)
    rates_text = ", ".join(f"{name} {rate / 1e9:,.0f}" for name, rate in rates.items())
    print(f"A bare matmul on {device}, in GFLOP/s: {rates_text}\n")
    results = environment | {"device": device, "matmul_flops": rates}
    cases, names = make_cases(_SHAPES.value, _ROWS.value, on_gpu), get_contender_names(on_gpu)
    output_path = Path(_OUT.value)
    output_path.parent.mkdir(parents=True, exist_ok=True)

    records = results["shapes"] = []
    parallel_case_count = max(1, joblib.cpu_count() * 3 // 8)  # rows that compile at once
    for start in range(0, len(cases), parallel_case_count):
        records += measure_cases(
            cases[start : start + parallel_case_count], names, _ROUNDS.value, max(rates.values())
        )
        output_path.write_text(json.dumps(results, indent=1))
        print(f"{len(records)} of {len(cases)} rows timed", file=sys.stderr)
    print(format_table(records))
    draw_chart(records, device).savefig(output_path.with_suffix(".png"), dpi=120)


if __name__ == "__main__":
    run_command(main)
