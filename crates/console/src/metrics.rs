//! `/metrics`, in Prometheus's text format. Every label is a name or a fixed word, so none needs escaping.

use std::fmt::{Display, Write};
use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use wayfare_control::{AgentCounts, HostMetrics, HostView, request};

use crate::api_error::Result;
use crate::pages::LinkStatus;
use crate::{Console, Routes};

pub fn build_routes() -> Routes {
    Routes::new().route("/metrics", get(handle_metrics))
}

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    /// Appends the metric `name`. Each of `samples` is a pair of formatted labels and a value.
    fn add_metric(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, u64)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(self.0, "# HELP wayfare_{name} {help}\n# TYPE wayfare_{name} {kind}").ok();
        for (labels, value) in samples {
            writeln!(self.0, "wayfare_{name}{labels} {value}").ok();
        }
    }
}

fn format_labels<const N: usize>(pairs: [(&str, &dyn Display); N]) -> String {
    format!("{{{}}}", pairs.map(|(key, value)| format!("{key}=\"{value}\"")).join(","))
}

async fn handle_metrics(State(console): State<Arc<Console>>) -> Result<impl IntoResponse> {
    let counts: AgentCounts = console.send_request(request::CountAgents).await?;
    let hosts: Vec<HostView> = console.send_request(request::ListHosts).await?;
    let host_metrics: HostMetrics = console.send_request(request::GetHostMetrics).await?;
    // This alone needs a store that can be written, and the rest must be reported when it can't.
    let approvals = console.send_request(request::ListApprovals).await.ok();

    let (mut text, unlabeled) = (Exposition::default(), |value: u64| (String::new(), value));
    let (name, owner, version) =
        (&console.config.name, &console.config.owner, env!("CARGO_PKG_VERSION"));
    let identity = format_labels([("host", name), ("owner", owner), ("version", &version)]);
    text.add_metric("info", "The host and its release.", [(identity, 1)]);
    text.add_metric(
        "store_writable",
        "Whether the store takes writes.",
        [unlabeled(host_metrics.can_write.into())],
    );
    text.add_metric(
        "agents",
        "Agents that were launched here or are visiting, by state.",
        counts.states.iter().map(|(state, count)| (format_labels([("state", state)]), *count)),
    );
    text.add_metric(
        "visitors",
        "Agents from other homes that are here.",
        [unlabeled(counts.visitors)],
    );
    text.add_metric(
        "approvals_waiting",
        "Requests that wait for the host's owner.",
        approvals.map(|all| unlabeled(all.len() as u64)),
    );
    text.add_metric(
        "members",
        "Members of the network, by the state of the link to them.",
        LinkStatus::ALL.map(|reachability| {
            let count =
                hosts.iter().filter(|host| LinkStatus::from_host(host) == reachability).count();
            (format_labels([("link", &reachability.as_str())]), count as u64)
        }),
    );
    text.add_metric(
        "own_memory_bytes",
        "Memory held by agents that have never left this host.",
        [unlabeled(host_metrics.own_memory)],
    );
    text.add_metric(
        "visitor_memory_bytes",
        "Memory held by agents that have travelled, by owner.",
        host_metrics
            .visitors_memory
            .iter()
            .map(|(owner, bytes)| (format_labels([("owner", owner)]), *bytes)),
    );
    text.add_metric(
        "audit_events_total",
        "Entries ever written to the audit log.",
        (host_metrics.events.iter()).map(|(owner, event, count)| {
            (format_labels([("owner", owner), ("event", event)]), *count)
        }),
    );
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.0))
}
