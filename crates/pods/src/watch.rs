//! Follows this node's pods through the Kubernetes API.

use std::collections::HashSet;
use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use warpwatch_model::{Status, explain};

use crate::PodEvent;
use crate::pod::PodInfo;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// A watch that the server refuses fails within this, right after a listing that it allowed.
const HOLDS_AFTER: Duration = Duration::from_millis(500);
const STEADY_AFTER: Duration = Duration::from_secs(30);
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

/// Runs for ever. After any failure it lists the pods again, and until then what was known stays.
pub async fn watch_pods(node: &str, on_event: impl Fn(PodEvent), on_status: impl Fn(Status)) {
    let mut delay = FIRST_RETRY;
    loop {
        let began = Instant::now();
        let Err(failure) = follow(node, &on_event, || on_status(Status::Up)).await;
        if began.elapsed() > STEADY_AFTER {
            delay = FIRST_RETRY;
        }
        if let Some(reason) = failure {
            on_status(Status::Down(reason));
        }
        // With jitter, so that a cluster's agents do not all come back at once.
        sleep(delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        delay = LONGEST_RETRY.min(delay * 2);
    }
}

/// This node's pods as they are now.
pub async fn list_pods(node: &str) -> Result<Vec<PodEvent>, String> {
    let (api, selection) = (pods().await?, ListParams::default().fields(&on_node(node)));
    let answer = timeout(ANSWER_WITHIN, api.list(&selection)).await.map_err(|_| no_answer())?;
    Ok(answer.map_err(|error| describe(&error))?.iter().filter_map(PodInfo::of).map(PodEvent::Seen).collect())
}

/// Ends with the reason, or with none where the server has merely let the watch expire.
async fn follow(
    node: &str,
    on_event: impl Fn(PodEvent),
    on_established: impl Fn(),
) -> Result<Infallible, Option<String>> {
    // The server's cache may answer the listing: a pod that it lacks arrives through the watch.
    let config = watcher::Config::default().fields(&on_node(node)).any_semantic();
    let mut events = pin!(watcher::watcher(pods().await?, config));
    let mut listing = Some(HashSet::new());
    let mut established_at = None;
    loop {
        let event = match (&listing, established_at) {
            (Some(_), _) => timeout(ANSWER_WITHIN, events.next()).await.map_err(|_| no_answer())?,
            (None, None) => events.next().await,
            (None, Some(moment)) => {
                let Ok(event) = timeout_at(moment, events.next()).await else {
                    established_at = None;
                    on_established();
                    continue;
                };
                event
            }
        };
        match event.ok_or(None)? {
            Ok(Event::Init) => listing = Some(HashSet::new()),
            Ok(Event::InitApply(pod) | Event::Apply(pod)) => {
                let Some(pod) = PodInfo::of(&pod) else { continue };
                if let Some(present) = &mut listing {
                    present.insert(pod.cgroup_uid.clone());
                }
                on_event(PodEvent::Seen(pod));
            }
            Ok(Event::Delete(pod)) => PodInfo::of(&pod).into_iter().map(PodEvent::Deleted).for_each(&on_event),
            Ok(Event::InitDone) => {
                on_event(PodEvent::Listed(listing.take().unwrap_or_default()));
                established_at = Some(Instant::now() + HOLDS_AFTER);
            }
            Err(watcher::Error::WatchError(status)) if status.code == 410 => return Err(None),
            Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error)) => {
                return Err(Some(describe(&error)));
            }
            Err(error) => return Err(Some(explain(&error))),
        }
    }
}

async fn pods() -> Result<Api<Pod>, String> {
    let client = Client::try_default().await.map_err(|error| format!("no Kubernetes client: {}", explain(&error)))?;
    Ok(Api::all(client))
}

fn on_node(node: &str) -> String {
    format!("spec.nodeName={node}")
}

fn no_answer() -> String {
    format!("the Kubernetes API did not answer within {ANSWER_WITHIN:?}")
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if status.code == 403 => {
            format!("{}; the agent needs to list and watch pods in all namespaces", status.message)
        }
        kube::Error::Api(status) => format!("the Kubernetes API answered {}: {}", status.code, status.message),
        other => format!("the Kubernetes API cannot be reached: {}", explain(other)),
    }
}
