//! NCCL's calls, with their bytes, their communicator and their rank.

use std::collections::BTreeSet;
use std::process::Command;

use crate::*;

const NCCL_CALLS: &str = "gpu_nccl_calls_total";
const OPERATION: &str = "nccl.operation";
const COMMUNICATOR: &str = "nccl.communicator";

#[test]
fn ranks_agree_on_their_communicators_so_that_the_one_that_lags_shows() {
    let node = Node::new();
    let nccl = node.workshop.library("simulator/libnccl.c", "libnccl.so.2", &[&node.driver]);
    let program = node.workshop.compile("programs/nccl_calls.c", "rank", &[&nccl]);
    let pods = [0, 1, 2, 3, 4].map(|number| node.cgroups.pod(number));
    for flags in ["", "--timing off", KERNELS[3]] {
        let jobs = [("0", "hunter2"), ("1", "hunter2"), ("2", "hunter2"), ("3", "hunter2"), ("0", "another job")];
        let start =
            |((rank, secret), pod): ((_, _), &Container)| Workload::start(pod.command(&program).args([rank, secret]));
        let mut ranks = Vec::from_iter(jobs.into_iter().zip(&pods).map(start));
        let agent = agent().flags(flags).start();
        ranks.iter_mut().for_each(|rank| assert_eq!(rank.ask("go"), "done"));
        // Each operation's kernel counts as a launch too.
        agent.wait_for(LAUNCHES, &[], 79.0);
        let scrape = agent.wait_for(NCCL_CALLS, &[], 79.0);
        let of = |pod: usize| scrape.having(&[("k8s.pod.uid", &pods[pod].pod_uid)]);
        assert_eq!(
            of(1).table("gpu_nccl_bytes_total", &[OPERATION]),
            "ncclAllGather=22 ncclAllReduce=77309411328 ncclBroadcast=33 ncclRecv=76 ncclReduce=24 ncclReduceScatter=104 ncclSend=17"
        );

        let communicator =
            |pod, operation| of(pod).having(&[(OPERATION, operation)]).0[0].label(COMMUNICATOR).unwrap().to_owned();
        let world = scrape.having(&[(COMMUNICATOR, &communicator(0, "ncclAllReduce")), (OPERATION, "ncclAllReduce")]);
        assert_eq!(world.table(NCCL_CALLS, &["nccl.rank", "nccl.ranks"]), "0/4=10 1/4=9 2/4=8 3/4=7", "{flags}");
        for operation in ["ncclAllGather", "ncclSend", "ncclReduceScatter"] {
            assert_eq!(communicator(2, operation), communicator(3, operation));
        }
        // The first job has two of four ranks and four pairs, and of the second two and two are seen.
        assert_eq!(
            scrape.by(NCCL_CALLS, COMMUNICATOR).into_keys().filter(|it| it.len() == 10).collect::<BTreeSet<_>>().len(),
            10
        );
        // A child's rank shows only in the answer to a question, which takes a return probe.
        let asked = if flags == "--timing off" { "/=1" } else { "1/2=1" };
        for (operation, expected) in [("ncclSend", asked), ("ncclReduceScatter", "/=1")] {
            assert_eq!(
                of(3).having(&[(OPERATION, operation)]).table(NCCL_CALLS, &["nccl.rank", "nccl.ranks"]),
                expected
            );
        }
    }
}

#[test]
fn operations_from_one_call_site_with_the_same_arguments_each_count() {
    let node = Node::new();
    let nccl = node.workshop.library("simulator/libnccl.c", "libnccl.so.2", &[&node.driver]);
    // As from Python's ctypes.
    let mut workload = Workload::start(&mut Command::new(&node.caller));
    workload.load(&nccl);
    let agent = agent().start();
    for operation in ["ncclSend", "ncclRecv", "ncclSend", "ncclRecv"] {
        workload.call(1, &format!("{operation} 0 5 0 1 0 0"));
    }
    agent.wait_for_table(NCCL_CALLS, &[OPERATION], "ncclRecv=2 ncclSend=2");

    workload.call(3, "cuStreamSynchronize 0");
    agent.wait_for(CALLS, &[("cuda.function", "cuStreamSynchronize")], 3.0);
    agent.wait_for_table("gpu_nccl_synchronize_calls_total", &[OPERATION], "ncclRecv=1");
    let loaded = format!("{}/{}/2.99.1=1", workload.pid(), nccl.display());
    agent.wait_for_table("process_nccl_info", &["process.pid", "nccl.library.path", "nccl.version"], &loaded);
    drop(workload);
    agent.wait_for_table("process_nccl_info", &[], "");
}
