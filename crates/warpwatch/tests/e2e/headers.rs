//! What the simulator and the agent assume, against NVIDIA's headers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use warpwatch_probe::{FUNCTIONS, Layer};
use warpwatch_testkit::build::{Workshop, compiler, run};
use warpwatch_testkit::{SimulatedGpu, installed};

#[test]
fn the_simulators_prototypes_and_layouts_are_nvidias() {
    for file in ["simulator/libcuda.c", "simulator/libcudart.c", "simulator/libnvidia-ml.c", "simulator/libnccl.c"] {
        let includes = [installed::cuda_toolkit(), installed::nccl().ancestors().nth(2).unwrap().into()]
            .map(|it| format!("-isystem{}/include", it.display()));
        assert_eq!(run(compiler(file).args(["-fsyntax-only", "-DNVIDIA_HEADERS"]).args(includes)), "");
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

#[test]
fn each_stream_is_read_from_the_argument_that_all_headers_declare_it_in() {
    let folders = [installed::runtimes(), [installed::nccl(), installed::cuda_toolkit().join("lib/any")]].concat();
    let headers = (folders.iter().map(|library| library.ancestors().nth(2).unwrap().join("include")))
        .flat_map(|folder| ["cuda.h", "cuda_runtime_api.h", "nccl.h"].map(|name| folder.join(name)));
    let text = String::from_iter(headers.filter_map(|header| fs::read_to_string(header).ok()));
    let mut declared = BTreeMap::<_, BTreeSet<_>>::new();
    for declaration in ["CUDAAPI ", "CUDARTAPI ", "\nncclResult_t "].iter().flat_map(|lead| text.split(lead).skip(1)) {
        let Some((name, rest)) = declaration.split_once('(') else { continue };
        let is_stream = |parameter: &str| {
            matches!(parameter.split_whitespace().collect::<Vec<_>>()[..],
                ["cudaStream_t" | "CUstream", name, ..] if !name.starts_with('*'))
        };
        let stream = rest.split(';').next().unwrap().split(',').position(is_stream);
        declared.entry(name.trim().trim_end_matches("_v2")).or_default().insert(stream.map(|at| at as u8));
    }
    // A launch's shape has its stream, and structures that are passed by value move that of cudaMemset3DAsync.
    let is_exempt = |name: &str| name.contains("Kernel") || name == "cudaMemset3DAsync";
    for function in FUNCTIONS.iter().filter(|function| function.is_counted() && !is_exempt(function.name)) {
        let places = &declared[function.name];
        assert_eq!(
            function.stream,
            places.first().copied().flatten().filter(|_| places.len() == 1),
            "{}",
            function.name
        );
    }
}

#[test]
fn the_simulated_nvml_has_only_what_nvidias_has_and_nvidias_is_down_for_want_of_a_driver() {
    let exports = |library: &Path| -> BTreeSet<String> {
        let symbols = run(Command::new("nm").args(["--dynamic", "--defined-only", "--just-symbols"]).arg(library));
        symbols.lines().filter(|name| name.starts_with("nvml")).map(String::from).collect()
    };
    let simulated = |options| exports(&SimulatedGpu::with_options(&Workshop::default(), 0, options).library);
    let (oldest, newest, real) = (simulated(&["-DDRIVER_470"]), simulated(&[]), installed::oldest_nvml());
    assert_eq!(newest.intersection(&exports(&real)).cloned().collect::<BTreeSet<_>>(), oldest);

    let agent = crate::agent().flags("--cuda off").env("WARPWATCH_NVML_LIBRARY", real).start();
    assert!(agent.wait_for_log("nvml is down").contains("driver is not loaded"));
}
