"""XLA's compiler options. Each backend ignores those of the other; an unknown one is an error."""

_COMMON_OPTIONS = {
    # Without this, every weight matrix is copied before its update.
    "xla_cpu_copy_insertion_use_region_analysis": True,
    # cuBLAS is as fast here, and tuning Triton's kernels is most of the compile time.
    "xla_gpu_enable_triton_gemm": False,
}

# Eigen's matmuls and XLA's own reductions instead of YNNPACK's, whose calls cost more.
EIGEN_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": ""}

INFERENCE_OPTIONS = _COMMON_OPTIONS | EIGEN_OPTIONS

TRAINING_OPTIONS = _COMMON_OPTIONS | {
    # The scan becomes one CUDA graph, in which independent kernels overlap.
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,WHILE,CONDITIONAL,"
    "DYNAMIC_SLICE_FUSION",
    "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
    "xla_gpu_graph_min_graph_size": 1,
}
