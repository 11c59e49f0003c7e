//! What the Makefile has installed under .deps.

use std::path::{Path, PathBuf};

pub fn path(relative: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.deps").join(relative);
    path.canonicalize()
        .unwrap_or_else(|_| panic!("{} is missing; `make test` or `make e2e` installs it", path.display()))
}

/// NVIDIA's own libcudart 12 and 13.
pub fn runtimes() -> [PathBuf; 2] {
    ["cudart12/nvidia/cuda_runtime/lib/libcudart.so.12", "cudart13/nvidia/cu13/lib/libcudart.so.13"].map(path)
}

/// NVIDIA's own libcuda 575 and 595.
pub fn drivers() -> [PathBuf; 2] {
    ["driver575/cuda-compat/libcuda.so.1", "driver595/cuda-compat/libcuda.so.1"].map(path)
}

pub fn cuda_toolkit() -> PathBuf {
    path("nvcc13/targets/x86_64-linux")
}

/// NVIDIA's own, of driver 470.
pub fn oldest_nvml() -> PathBuf {
    path("nvml470/usr/lib/x86_64-linux-gnu/nvidia/tesla-470").join("libnvidia-ml.so.1")
}

/// With PyTorch for the CPU.
pub fn python() -> PathBuf {
    path("pytorch/bin/python")
}

/// NVIDIA's own NCCL.
pub fn nccl() -> PathBuf {
    path("nccl/nvidia/nccl/lib/libnccl.so.2")
}

/// NVIDIA's own libraries for arm64, each with a short name.
pub fn arm64_libraries() -> Vec<(&'static str, PathBuf)> {
    let libraries = [
        ("cudart 12", "cudart12/nvidia/cuda_runtime/lib/libcudart.so.12"),
        ("cudart 13", "cudart13/nvidia/cu13/lib/libcudart.so.13"),
        ("libcuda 535", "driver535/usr/lib/aarch64-linux-gnu/nvidia/current/libcuda.so.1"),
        ("NCCL", "nccl/nvidia/nccl/lib/libnccl.so.2"),
    ];
    libraries.map(|(name, file)| (name, path(&format!("arm64/{file}")))).into()
}
