//! Nodes whose tables go wrong, although their logs are right.

use std::time::Duration;

use flakelease_common::{Epoch, WorkerId};

use super::rig::{Cluster, Seat, until};
use crate::table::Table;
use crate::{Node, NodeError};

fn skip_an_epoch(table: &mut Table) {
    table.epoch = Epoch::new(table.epoch.get() + 1);
}

async fn failure(seat: &Seat) -> NodeError {
    let failed = seat.node.as_ref().unwrap().failed();
    tokio::time::timeout(Duration::from_secs(60), failed).await.expect("the node stops")
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_node_whose_table_differs_from_the_majority_stops_for_good() {
    let mut cluster = Cluster::start(3, |_| {}).await;
    let (leader, follower) = cluster.roles().await;
    *cluster.seats[leader].host.tamper.lock().unwrap() = Some(skip_an_epoch);
    cluster.seats[follower].acquire(1).await;

    let cause = failure(&cluster.seats[leader]).await.to_string();
    assert!(cause.contains("differs from the majority's") && cause.contains("member replace"));
    cluster.seats[leader].stop().await;
    let refusal = Node::start(cluster.seats[leader].config.clone()).await.unwrap_err();
    assert!(refusal.to_string().contains("member replace"), "{refusal}");
    cluster.seats[follower].acquire(2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_that_differs_is_found_under_writes_that_never_pause() {
    let cluster = Cluster::start(3, |_| {}).await;
    let (leader, follower) = cluster.roles().await;
    *cluster.seats[follower].host.tamper.lock().unwrap() = Some(skip_an_epoch);
    let writes = async {
        loop {
            let _ = cluster.seats[leader].try_acquire(1).await;
        }
    };
    tokio::select! {
        cause = failure(&cluster.seats[follower]) => {
            assert!(cause.to_string().contains("differs from the majority's"), "{cause}");
        }
        () = writes => {}
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn tables_that_differ_with_no_majority_are_reported_and_stop_nobody() {
    let cluster = Cluster::start(2, |_| {}).await;
    let (leader, follower) = cluster.roles().await;
    *cluster.seats[follower].host.tamper.lock().unwrap() = Some(skip_an_epoch);
    cluster.seats[leader].acquire(1).await;
    for seat in &cluster.seats {
        until("status reports it", async || {
            let advice = seat.admin().status().await.ok()?.advice;
            advice.iter().any(|line| line.contains("tables differ")).then_some(())
        })
        .await;
    }
    cluster.seats[leader].acquire(2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_impossible_state_stops_the_node_before_it_grants() {
    let cluster = Cluster::start(1, |_| {}).await;
    let seat = &cluster.seats[0];
    *seat.host.tamper.lock().unwrap() = Some(|table| {
        std::sync::Arc::make_mut(table.pools.get_mut("default").unwrap())
            .workers
            .remove(&WorkerId::new(0));
    });
    assert!(seat.try_acquire(1).await.is_err());
    assert!(matches!(failure(seat).await, NodeError::Stopped(_)));
}
