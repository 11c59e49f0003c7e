//! Exit statuses, messages, and `warpwatch inspect`.

use std::fs;

use serde_json::{Value, json};
use warpwatch_testkit::build::run;
use warpwatch_testkit::installed;

use crate::*;

fn failure(agent: AgentBuilder) -> (Option<i32>, String) {
    let output = agent.command().output().unwrap();
    assert_eq!(output.stdout, b"");
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn bad_settings_stop_the_start_and_are_all_named() {
    let bad =
        agent().flags("--timing sometimes").env("WARPWATCH_CUDA", "maybe").env("OTEL_EXPORTER_OTLP_TIMEOUT", "soon");
    let (status, message) = failure(bad);
    assert_eq!((status, message.lines().count()), (Some(2), 3));
    for part in ["--timing: \"sometimes\"", "WARPWATCH_CUDA: \"maybe\"", "OTEL_EXPORTER_OTLP_TIMEOUT: \"soon\""] {
        assert!(message.contains(part), "{message}");
    }
    assert_eq!(failure(agent().flags("--no-such-flag")).0, Some(2));
}

#[test]
fn a_port_in_use_and_a_missing_process_are_failures() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (status, message) = failure(agent().flags(&format!("--listen {}", taken.local_addr().unwrap())));
    assert!(status == Some(1) && message.contains("--listen") && message.contains("in use"), "{message}");
    let (status, message) = failure(agent().flags("inspect 5000000"));
    assert!(status == Some(1) && message.contains("no process 5000000"), "{message}");
}

#[test]
fn inspect_shows_the_owner_and_that_every_function_of_the_real_runtime_has_an_emulated_site() {
    let node = Node::new();
    for (number, (library, count)) in (0..).zip(installed::runtimes().into_iter().zip([120, 130])) {
        let pod = node.cgroups.pod(number);
        let workload = node.caller_in(&pod, &library);
        let inspect = |flags| run(&mut agent().flags(&format!("inspect {} {flags}", workload.pid())).command());
        let found: Value = serde_json::from_str(&inspect("--json")).unwrap();

        assert_eq!(
            [&found["attributes"]["k8s.pod.uid"], &found["attributes"]["container.id"]],
            [&pod.pod_uid, &pod.id]
        );
        assert_eq!(found["attributes"]["process.pid"], workload.pid());
        let file = found["files"].as_array().unwrap().iter().find(|file| file["path"] == json!(library)).unwrap();
        let functions = file["functions"].as_array().unwrap();
        assert!(functions.len() == count && functions.iter().all(|function| function["emulated"] == true), "{file}");
        assert!(inspect("").contains(&format!("{count} of {count} functions get a probe")));
    }
}

#[test]
fn a17_inspect_needs_only_the_cgroup_file() {
    let workshop = Workshop::default();
    let (uid, id) = ("0f3c9a1e-5b7d-4e2a-8c6f-1d2e3f4a5b6c", "c".repeat(64));
    let cgroups = format!("12:rdma:/\x1b[2J\n4:memory:/kubepods/besteffort/pod{uid}/{id}\n0::/docker\n");
    fs::write(workshop.path("proc/7/cgroup"), cgroups).unwrap();
    let inspect = |flags| run(&mut agent().flags(flags).env("WARPWATCH_PROC_ROOT", workshop.path("proc")).command());

    let found: Value = serde_json::from_str(&inspect("inspect 7 --json")).unwrap();
    assert_eq!([&found["attributes"]["k8s.pod.uid"], &found["attributes"]["container.id"]], [uid, &id]);
    let text = inspect("inspect 7");
    assert!(text.contains(uid) && !text.contains('\x1b'), "{text}");
}

#[test]
fn bash_completes_commands_flags_and_their_words() {
    let script = run(&mut agent().flags("completions bash").env("WARPWATCH_CUDA", "maybe").command());
    for (typed, offered) in
        [("do", "doctor"), ("explain --du", "--duration"), ("--timing s", "sampled"), ("--compat d", "dcgm")]
    {
        let ask = format!(
            "{script}\nCOMP_WORDS=(warpwatch {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))\n\
             _warpwatch warpwatch ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        let file = Workshop::default();
        fs::write(file.path("ask"), ask).unwrap();
        assert_eq!(run(std::process::Command::new("bash").arg(file.path("ask"))).trim(), offered);
    }
    for shell in ["zsh", "Fish"] {
        assert!(run(&mut agent().flags(&format!("completions {shell}")).command()).contains("nvml-library"));
    }
}

#[test]
fn a_commands_help_has_only_the_flags_that_bear_on_it() {
    let help = run(&mut agent().flags("explain --help").command());
    assert!(help.contains("--duration") && help.contains("--listen") && !help.contains("--timing"), "{help}");
    let (status, message) = failure(agent().flags("explain --duration 1ms"));
    assert!(status == Some(2) && message.contains("from 2s to 1h"), "{message}");
}
