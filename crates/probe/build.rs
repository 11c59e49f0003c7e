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

    // Pinned, because newer compilers default to instructions that older kernels refuse.
    let options = ["-mcpu=v2", "-Wall", "-Wextra", "-Werror"];
    let compile = |name: &str, finish: &dyn Fn(&mut SkeletonBuilder) -> Result<(), String>| {
        let mut builder = SkeletonBuilder::new();
        // A missing formatter is skipped, while rustup's stand-in for one that is not installed fails the build.
        builder.source(sources.join(format!("{name}.bpf.c"))).clang(&clang).rustfmt("/nonexistent").clang_args(options);
        if let Err(error) = finish(&mut builder) {
            panic!("could not compile bpf/{name}.bpf.c with {} (CLANG names another): {error}", clang.display());
        }
    };
    for name in ["capture", "backing_inode", "task_poll"] {
        let skeleton = output.join(format!("{name}.skel.rs"));
        compile(name, &|builder| builder.build_and_generate(&skeleton).map_err(|error| format!("{error:#}")));
    }
    // So that a change which breaks the other architecture shows at once, and not at the next release.
    if env::var("PROFILE").as_deref() == Ok("debug") {
        let is_arm64 = env::var("CARGO_CFG_TARGET_ARCH").as_deref() == Ok("aarch64");
        let other = if is_arm64 { "-D__TARGET_ARCH_x86" } else { "-D__TARGET_ARCH_arm64" };
        compile("capture", &|builder| {
            builder.clang_args(options.iter().chain([&other])).obj(output.join("other.o"));
            builder.build().map_err(|error| format!("{error:#}"))
        });
    }
}
