//! Asks the agent on this node what it sees.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;
use serde::Deserialize;
use tokio::time::timeout;
use warpwatch_model::{Observation, explain};

const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: usize = 256 << 20;

pub struct Client {
    address: SocketAddr,
    http: legacy::Client<legacy::connect::HttpConnector, Empty<Bytes>>,
}

#[derive(Deserialize)]
struct Versioned {
    version: String,
}

impl Client {
    /// `listen` is the agent's own setting.
    pub fn new(listen: Option<SocketAddr>) -> Result<Self, String> {
        let mut address = listen.ok_or("--listen is off, so there is no agent to ask")?;
        if address.ip().is_unspecified() {
            address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
        }
        Ok(Self { address, http: legacy::Client::builder(TokioExecutor::new()).build_http() })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub async fn observe(&self) -> Result<Observation, String> {
        self.ask("").await
    }

    pub async fn observe_with_cgroups(&self) -> Result<Observation, String> {
        self.ask(&format!("?{}", Observation::WITH_CGROUPS)).await
    }

    async fn ask(&self, query: &str) -> Result<Observation, String> {
        let address = self.address;
        let body = timeout(ANSWER_WITHIN, self.get(query)).await;
        let body = body.map_err(|_| format!("the agent at {address} did not answer within {ANSWER_WITHIN:?}"))??;
        serde_json::from_slice(&body).map_err(|_| match serde_json::from_slice(&body) {
            Ok(Versioned { version }) if version != Observation::VERSION => {
                format!("the agent at {address} is version {version:?}; run the same version as it")
            }
            _ => format!("what answers at {address} is not a warpwatch agent; --listen names another address"),
        })
    }

    async fn get(&self, query: &str) -> Result<Bytes, String> {
        let address = self.address;
        let uri = format!("http://{address}{}{query}", Observation::ROUTE).parse();
        let response = self.http.get(uri.map_err(|error| format!("--listen: {error}"))?).await.map_err(|error| {
            let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source()).last();
            format!(
                "no agent answers at {address} ({}); run this on the agent's node or in its pod, with its --listen",
                cause.map(ToString::to_string).unwrap_or_default()
            )
        })?;
        if response.status() == 403 {
            return Err(format!("the agent at {address} answers this only on its own node, or in its own pod"));
        }
        let body = Limited::new(response.into_body(), LARGEST_ANSWER).collect().await;
        body.map(|body| body.to_bytes())
            .map_err(|error| format!("the answer of {address} broke off: {}", explain(&*error)))
    }
}
