//! Compiles the programs in bpf/ and generates their skeletons.

use std::env;
use std::path::PathBuf;

use libbpf_cargo::SkeletonBuilder;

fn main() {
    let sources = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../bpf");
    let output = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let clang = env::var_os("CLANG").filter(|clang| !clang.is_empty()).unwrap_or_else(|| "clang".into());
    println!("cargo::rerun-if-changed={}", sources.display());
    println!("cargo::rerun-if-env-changed=CLANG");

    for name in ["capture", "backing_inode", "task_poll"] {
        let built = SkeletonBuilder::new()
            .source(sources.join(format!("{name}.bpf.c")))
            .clang(&clang)
            // A missing formatter is skipped, while rustup's stand-in for one that is not installed fails the build.
            .rustfmt("/nonexistent")
            // Pinned, because newer compilers default to instructions that older kernels refuse.
            .clang_args(["-mcpu=v2", "-Wall", "-Wextra", "-Werror"])
            .build_and_generate(output.join(format!("{name}.skel.rs")));
        if let Err(error) = built {
            panic!("could not compile bpf/{name}.bpf.c with {} (CLANG names another): {error:#}", clang.display());
        }
    }
}
