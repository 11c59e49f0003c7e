//! The fields that are needed of the kubelet's `v1.PodResourcesLister/List`.

pub const LIST: &str = "/v1.PodResourcesLister/List";

#[derive(prost::Message)]
pub struct ListResponse {
    #[prost(message, repeated, tag = "1")]
    pub pods: Vec<Pod>,
}

#[derive(prost::Message)]
pub struct Pod {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub namespace: String,
    #[prost(message, repeated, tag = "3")]
    pub containers: Vec<Container>,
}

#[derive(prost::Message)]
pub struct Container {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub devices: Vec<Devices>,
    #[prost(message, repeated, tag = "5")]
    pub claims: Vec<Claim>,
}

#[derive(prost::Message)]
pub struct Devices {
    #[prost(string, tag = "1")]
    pub resource: String,
    #[prost(string, repeated, tag = "2")]
    pub ids: Vec<String>,
}

#[derive(prost::Message)]
pub struct Claim {
    #[prost(message, repeated, tag = "4")]
    pub devices: Vec<ClaimedDevice>,
}

#[derive(prost::Message)]
pub struct ClaimedDevice {
    #[prost(string, tag = "2")]
    pub driver: String,
    #[prost(string, tag = "3")]
    pub pool: String,
    #[prost(string, tag = "4")]
    pub name: String,
}
