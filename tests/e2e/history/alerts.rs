//! The alerts that ship with the product, against what a node exports.

use crate::support::Cluster;

#[test]
fn every_kind_of_warning_has_an_alert() {
    let (cluster, alerts) = (Cluster::start(1), include_str!("../../../deploy/alerts.yml"));
    let page = cluster.nodes[0].get("/metrics").ok();
    let series = |text: &str| {
        let labels = text.split("flakelease_warning{").skip(1);
        let mut labels: Vec<_> =
            labels.map(|it| it.split('}').next().unwrap().to_owned()).collect();
        labels.sort();
        labels
    };
    assert!(!series(alerts).is_empty());
    assert_eq!(series(page.as_str().unwrap()), series(alerts));
}
