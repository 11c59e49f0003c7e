//! A watch that lists again after any failure, with backoff, and says whether it holds.

use std::convert::Infallible;
use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::serde::de::DeserializeOwned;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use warpwatch_model::{Status, explain};

use super::{ANSWER_WITHIN, client, describe, no_answer};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// A watch that the server refuses fails within this, right after a listing that it allowed.
const HOLDS_AFTER: Duration = Duration::from_millis(500);
const STEADY_AFTER: Duration = Duration::from_secs(30);

pub trait Watched: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static> Watched for K {}

pub async fn forever<K: Watched>(
    fields: &str,
    mut handle: impl AsyncFnMut(&Client, Event<K>),
    on_status: impl Fn(Status),
) {
    let mut delay = FIRST_RETRY;
    loop {
        let began = Instant::now();
        let Err(failure) = follow(fields, &mut handle, || on_status(Status::Up)).await;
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

/// Ends with the reason, or with none where the server has merely let the watch expire.
async fn follow<K: Watched>(
    fields: &str,
    handle: &mut impl AsyncFnMut(&Client, Event<K>),
    on_established: impl Fn(),
) -> Result<Infallible, Option<String>> {
    let client = client().await?;
    // The server's cache may answer the listing: an object that it lacks arrives through the watch.
    let config = watcher::Config::default().fields(fields).any_semantic();
    let mut events = pin!(watcher::watcher(Api::<K>::all(client.clone()), config));
    let (mut listing, mut established_at) = (true, None);
    loop {
        let event = match established_at {
            None if listing => timeout(ANSWER_WITHIN, events.next()).await.map_err(|_| no_answer())?,
            None => events.next().await,
            Some(moment) => {
                let Ok(event) = timeout_at(moment, events.next()).await else {
                    established_at = None;
                    on_established();
                    continue;
                };
                event
            }
        };
        match event.ok_or(None)? {
            Ok(event) => {
                listing = matches!(event, Event::Init | Event::InitApply(_));
                if matches!(event, Event::InitDone) {
                    established_at = Some(Instant::now() + HOLDS_AFTER);
                }
                handle(&client, event).await;
            }
            Err(watcher::Error::WatchError(status)) if status.code == 410 => return Err(None),
            Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error)) => {
                return Err(Some(describe(&error)));
            }
            Err(error) => return Err(Some(explain(&error))),
        }
    }
}
