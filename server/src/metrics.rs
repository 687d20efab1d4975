//! Counts for Prometheus. None names an org, a person or a sandbox.

use std::sync::Arc;

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::header;
use pols_control::{Control, Error};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::problem::Result;

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    requests: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
    connections: Gauge,
    pub failing_certificates: Gauge,
}

/// Counted until it is dropped.
pub struct Connection(Gauge);

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9))),
            connections: Gauge::default(),
            failing_certificates: Gauge::default(),
        }
    }
}

impl Metrics {
    pub fn connection(&self) -> Connection {
        self.connections.inc();
        Connection(self.connections.clone())
    }

    pub fn count_request(&self, method: &str, route: &str, status: u16, seconds: f64) {
        let mut labels = vec![("method", method.to_owned()), ("route", route.to_owned())];
        self.durations.get_or_create(&labels).observe(seconds);
        labels.push(("status", status.to_string()));
        self.requests.get_or_create(&labels).inc();
    }

    pub fn router(self: Arc<Self>, control: Control) -> Router {
        Router::new().route("/metrics", get(scrape)).with_state((self, control))
    }
}

async fn scrape(State((metrics, control)): State<(Arc<Metrics>, Control)>) -> Result<impl IntoResponse> {
    let figures = control.health.metrics().await?;
    let sandboxes = Family::<Labels, Gauge>::default();
    for (status, count) in figures.sandboxes {
        sandboxes.get_or_create(&vec![("status", status.to_string())]).set(count.into());
    }
    let mut all = Registry::with_prefix("pols");
    all.register("http_requests", "Requests answered", metrics.requests.clone());
    all.register(
        "http_request_duration_seconds",
        "Time until the head of the answer",
        metrics.durations.clone(),
    );
    all.register("connections", "Open connections of clients", metrics.connections.clone());
    all.register(
        "failing_certificates",
        "Names whose last ACME order failed",
        metrics.failing_certificates.clone(),
    );
    all.register("sandboxes", "Sandboxes of every org", sandboxes);
    let host = figures.capacity;
    for (name, help, value) in [
        ("spares", "Booted machines in the warm pool", figures.spares.into()),
        ("memory_available_bytes", "Memory above the host's reserve", host.memory_available_bytes),
        ("disk_available_bytes", "Disk above the host's reserve", host.disk_available_bytes),
    ] {
        all.register(name, help, ConstGauge::new(value));
    }
    let mut text = String::new();
    encode(&mut text, &all).map_err(Error::internal)?;
    Ok(([(header::CONTENT_TYPE, MEDIA_TYPE)], text))
}
