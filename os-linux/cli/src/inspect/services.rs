//! Services, in each of the three forms.

use serde_json::json;
use transom_topics::inspect::Service;

use super::metrics::Metrics;
use super::waits::some;

/// Empty without any service.
pub fn table(all: &[Service]) -> String {
    let rows = all.iter().map(|it| format!("{:>10}  {:?}\n", it.client_count, it.name));
    all.first().map(|_| format!("\n{:>10}  service\n", "clients")).into_iter().chain(rows).collect()
}

pub fn text(service: &Service) -> String {
    format!("service {:?}, {}\n", service.name, some(service.client_count as u64, "client"))
}

pub fn json(Service { name, client_count, .. }: &Service) -> String {
    super::json::line(&json!({ "kind": "service", "name": name, "client_count": client_count }))
}

pub fn metrics(metrics: &mut Metrics, service: &Service) {
    let (labels, count) = (vec![("service", service.name.clone())], service.client_count as f64);
    metrics.gauge("service_clients", "Clients that are connected.", &labels, count);
}
