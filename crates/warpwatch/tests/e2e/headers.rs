//! What the simulator and the agent assume, against NVIDIA's headers.

use std::fs;

use warpwatch_probe::{FUNCTIONS, Layer};
use warpwatch_testkit::build::{compiler, run};
use warpwatch_testkit::installed;

#[test]
fn the_simulators_prototypes_and_layouts_are_nvidias() {
    for file in ["simulator/libcuda.c", "simulator/libcudart.c", "simulator/libnvidia-ml.c"] {
        let include = installed::cuda_toolkit().join("include");
        assert_eq!(run(compiler(file).args(["-fsyntax-only", "-DNVIDIA_HEADERS", "-isystem"]).arg(include)), "");
    }
}

#[test]
fn every_error_code_has_the_name_that_the_headers_give_it() {
    for (layer, header, prefix) in
        [(Layer::Runtime, "driver_types.h", "cudaError"), (Layer::Driver, "cuda.h", "CUDA_ERROR_")]
    {
        let function = FUNCTIONS.iter().find(|function| function.layer() == layer).unwrap();
        let text = fs::read_to_string(installed::cuda_toolkit().join("include").join(header)).unwrap();
        let constants = text.lines().filter_map(|line| {
            let (name, code) = line.split_once('=').filter(|(name, _)| name.trim().starts_with(prefix))?;
            Some((name.trim(), code.trim().trim_end_matches(',').parse().ok().filter(|&code| code < 10_000)?))
        });
        assert!(constants.clone().count() > 90);
        constants.for_each(|(name, code)| assert_eq!(function.error_name(code), name));
    }
}
