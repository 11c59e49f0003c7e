//! Finds the pod and the container in a cgroup path, for every runtime and cgroup driver.
//!
//! It goes by the shape of single names and not by the whole path, whose top a cgroup namespace cuts off.

/// What a process's cgroups say about it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    pub pod_uid: Option<String>,
    pub container_id: Option<String>,
    /// It lies beside the reader's own container, so a cgroup namespace may be hiding the pod that both are in.
    pub is_neighbour: bool,
}

impl Placement {
    /// Takes the most telling of a process's paths: on a hybrid node only some hierarchies name the pod.
    pub fn of(paths: &[String]) -> Self {
        let placements = paths.iter().rev().map(|path| Self::in_path(path));
        placements.max_by_key(|found| (found.pod_uid.is_some(), found.container_id.is_some())).unwrap_or_default()
    }

    fn in_path(path: &str) -> Self {
        let names: Vec<&str> = path.split(['/', ':']).collect();
        // The first pod and the first container in it, for a container may name the cgroups below its own anything.
        match names.iter().enumerate().find_map(|(at, name)| Some((at, pod_uid(name)?))) {
            Some((at, uid)) => {
                let container_id = names[at + 1..].iter().find_map(|name| container_id(name));
                Self { pod_uid: Some(uid), container_id, is_neighbour: false }
            }
            None => match names[..] {
                ["", "..", name, ..] if container_id(name).is_some() => {
                    Self { pod_uid: None, container_id: container_id(name), is_neighbour: true }
                }
                // The last, since the node itself may be a container.
                _ => Self { container_id: names.iter().rev().find_map(|name| container_id(name)), ..Self::default() },
            },
        }
    }
}

/// `pod<uid>`, or with the systemd driver `kubepods-<class>-pod<uid with underscores>.slice`.
fn pod_uid(name: &str) -> Option<String> {
    let uid = match name.strip_suffix(".slice") {
        Some(slice) => slice.rsplit_once("-pod")?.1.replace('_', "-"),
        None => name.strip_prefix("pod")?.into(),
    };
    (is_uuid(&uid) || is_static_pod_hash(&uid)).then_some(uid)
}

pub fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.split('-').all(is_hex)
}

/// A static pod's UID is a hash of its manifest.
pub fn is_static_pod_hash(uid: &str) -> bool {
    uid.len() == 32 && is_hex(uid)
}

/// `<id>`, `<runtime>-<id>` or `<runtime>-<id>.scope`.
fn container_id(name: &str) -> Option<String> {
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let (runtime, id) = name.rsplit_once('-').unwrap_or(("", name));
    // conmon watches a container from outside it.
    (id.len() == 64 && is_hex(id) && !runtime.ends_with("conmon")).then(|| id.into())
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const UID: &str = "0f3c9a1e-5b7d-4e2a-8c6f-1d2e3f4a5b6c";

    fn place(templates: &[&str]) -> (Option<String>, Option<String>) {
        let fill = |template: &&str| {
            let path = template.replace("UID_", &UID.replace('-', "_")).replace("UID", UID);
            path.replace("CID", &"c".repeat(64)).replace("OTHER", &"0".repeat(64))
        };
        let found = Placement::of(&templates.iter().map(fill).collect::<Vec<_>>());
        (found.pod_uid, found.container_id)
    }

    fn pod_and_container() -> (Option<String>, Option<String>) {
        (Some(UID.into()), Some("c".repeat(64)))
    }

    #[test]
    fn a15_every_runtime_and_driver_also_from_inside_a_cgroup_namespace() {
        for path in [
            "/kubepods/burstable/podUID/CID",
            "/kubepods/podUID/CID",
            "/kubepods/besteffort/podUID/crio-CID",
            "/kubepods.slice/kubepods-podUID_.slice/cri-containerd-CID.scope",
            "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podUID_.slice/docker-CID.scope",
            "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podUID_.slice/crio-CID.scope/container",
            "/system.slice/containerd.service/kubepods-burstable-podUID_.slice:cri-containerd:CID",
            "/../../../burstable/podUID/CID",
            "/../../podUID/CID",
            "/../../kubepods-besteffort-podUID_.slice/cri-containerd-CID.scope",
        ] {
            assert_eq!(place(&[path]), pod_and_container(), "{path}");
        }
        assert_eq!(place(&["/../CID"]), (None, Some("c".repeat(64))));
        assert_eq!(place(&["/"]), (None, None));
    }

    #[test]
    fn a16_under_kind_the_nodes_own_container_is_not_the_one() {
        let pod = "/docker/OTHER/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-podUID_.slice";
        assert_eq!(place(&[&format!("{pod}/cri-containerd-CID.scope")]), pod_and_container());
        assert_eq!(place(&[pod]), (Some(UID.into()), None));
    }

    #[test]
    fn a17_on_a_hybrid_node_the_line_that_names_a_pod_wins() {
        assert_eq!(place(&["/", "/kubepods/besteffort/podUID/CID", "/docker"]), pod_and_container());
        assert_eq!(place(&["/docker/OTHER", "/kubepods/podUID/CID", "/docker/OTHER"]), pod_and_container());
    }

    #[test]
    fn a_container_cannot_pass_as_another_by_naming_its_own_cgroups() {
        let forged = "/kubepods/podUID/CID/pod11111111-2222-3333-4444-555555555555/OTHER";
        assert_eq!(place(&[forged]), pod_and_container());
    }

    #[test]
    fn containers_outside_kubernetes_and_static_pods() {
        for path in ["/docker/CID", "/system.slice/docker-CID.scope", "/machine.slice/libpod-CID.scope/container"] {
            assert_eq!(place(&[path]), (None, Some("c".repeat(64))), "{path}");
        }
        for path in ["/machine.slice/libpod-conmon-CID.scope", "/system.slice/podman.service", "/user.slice"] {
            assert_eq!(place(&[path]), (None, None), "{path}");
        }
        assert_eq!(place(&[&format!("/kubepods/pod{}/CID", "a".repeat(32))]).0, Some("a".repeat(32)));
    }

    proptest! {
        #[test]
        fn nothing_below_a_container_changes_whose_it_is(below in "(/|:|-|pod|UID|UID_|OTHER|\\.slice|\\.scope|\\PC){0,12}") {
            prop_assert_eq!(place(&[&format!("/kubepods/podUID/CID/{below}")]), pod_and_container());
        }
    }
}
