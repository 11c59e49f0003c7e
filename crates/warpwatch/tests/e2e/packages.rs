//! What `make dist` packs runs away from the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use warpwatch_testkit::build::{Workshop, run};
use warpwatch_testkit::{AgentBuilder, Cgroups, SimulatedGpu, Workload, installed};

#[test]
fn the_tarball_matches_its_checksum_and_its_agent_does_the_main_job() {
    let (workshop, cgroups) = (Workshop::default(), Cgroups::default());
    let dist = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("dist");
    let checked = run(Command::new("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(&dist));
    let tarball = dist.join(checked.split(':').next().unwrap());
    run(Command::new("tar").args(["--strip-components=1", "-xf"]).arg(tarball).current_dir(workshop.path("")));
    assert!(
        fs::read_to_string(workshop.path("warpwatch.service")).unwrap().contains("ExecStart=/usr/local/bin/warpwatch")
    );

    let pod = cgroups.pod(0);
    let mut workload = Workload::start(&mut pod.command(workshop.caller()));
    workload.load(&installed::runtimes()[1]);
    // With the unit's capabilities.
    let confined =
        ["setpriv", "--no-new-privs", "--inh-caps=-all", "--bounding-set=-all,+sys_admin,+sys_ptrace,+dac_read_search"];
    let agent = AgentBuilder::new(workshop.path("warpwatch")).under(confined).under(["env", "--chdir=/"]);
    let agent = agent.gpu(&SimulatedGpu::new(&workshop, 1)).start();
    workload.call(10, "cudaLaunchKernel 1 1 1 1 1");
    agent.wait_for("gpu_cuda_kernel_launch_calls_total", &[("k8s.pod.uid", &pod.pod_uid)], 10.0);
    agent.wait_for("hw_power_watts", &[], 312.5);
}
