//! Finds and starts NVML.

use std::path::{Path, PathBuf};

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;
use warpwatch_model::explain;

use crate::Options;

const LIBRARY: &str = "libnvidia-ml.so.1";
/// Under the host's root: the GPU Operator's driver container, GKE, then a driver installed on the host.
const DRIVER_DIRECTORIES: [&str; 5] = [
    "run/nvidia/driver/usr/lib/x86_64-linux-gnu",
    "run/nvidia/driver/usr/lib64",
    "home/kubernetes/bin/nvidia/lib64",
    "usr/lib/x86_64-linux-gnu",
    "usr/lib64",
];

pub fn nvml(options: &Options) -> Result<Nvml, String> {
    let candidates = candidates(options);
    let mut first_failure = None;
    for path in &candidates {
        match Nvml::builder().lib_path(path.as_os_str()).init() {
            Ok(nvml) => return Ok(nvml),
            Err(NvmlError::LibloadingError(_)) if !path.exists() => {}
            Err(error) => {
                first_failure.get_or_insert(format!("{} does not start: {}", path.display(), explain(&error)));
            }
        }
    }
    Err(first_failure.unwrap_or_else(|| {
        let tried: Vec<_> = candidates.iter().map(|path| path.display().to_string()).collect();
        format!("NVML was not found, so no GPU is read; tried {}; --nvml-library names another place", tried.join(", "))
    }))
}

fn candidates(options: &Options) -> Vec<PathBuf> {
    match &options.library {
        Some(directory) if directory.is_dir() => vec![directory.join(LIBRARY)],
        Some(file) => vec![file.clone()],
        None => {
            let under_host_root = DRIVER_DIRECTORIES.map(|directory| options.host_root.join(directory).join(LIBRARY));
            [Path::new(LIBRARY).into()].into_iter().chain(under_host_root).collect()
        }
    }
}
