use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use flakelease_common::net::client::CallError;
use flakelease_common::protocol::ErrorCode;
use openraft::async_runtime::WatchReceiver;

use super::rig::{Cluster, copy_dir, until};
use crate::{Node, NodeError};

const YEAR_MS: i64 = 31_536_000_000;

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_crashes_before_its_own_flush_loses_nothing() {
    for _ in 0..5 {
        if leader_crashes_before_its_own_flush().await {
            return;
        }
    }
    panic!("the old leader was never back in time, so nothing was tested");
}

/// Returns whether the race happened: the old leader came back without an entry that it had
/// acknowledged, while the others were still in its term.
async fn leader_crashes_before_its_own_flush() -> bool {
    // Slow elections, so that the old leader is back before anybody has replaced it.
    let mut cluster =
        Cluster::start(3, |config| config.heartbeat = Duration::from_millis(600)).await;
    let (leader, _) = cluster.roles().await;
    let settled = cluster.seats[leader].acquire(1).await;
    cluster.agrees_on(&settled).await;

    // What a power cut would leave of the leader's folder, while its next sync never ends.
    let seat = &mut cluster.seats[leader];
    let survivor = cluster.dir.path().join("after-the-crash");
    copy_dir(&seat.config.data_dir, &survivor);
    seat.host.stalled.store(true, SeqCst);
    let acknowledged = seat.acquire(2).await;
    seat.node = None;
    std::mem::take(&mut seat.host).stalled.store(false, SeqCst);
    let disk = crate::storage::tests::open(&survivor).unwrap();
    let flushed = disk.log.reader.last().unwrap();
    disk.close();
    seat.config.data_dir = survivor;
    seat.start().await;
    let mut others = (1..3).map(|step| cluster.seats[(leader + step) % 3].node.as_ref().unwrap());
    let mut has_more = false;
    let in_its_term = others.all(|node| {
        let metrics = node.service.raft.metrics().borrow_watched().clone();
        has_more |= metrics.last_log_index > Some(flushed.index);
        metrics.current_term == flushed.term
    });

    let seat = &cluster.seats[leader];
    let next = seat.acquire(3).await;
    assert!(next.epoch > acknowledged.epoch);
    assert_eq!(seat.acquire(2).await, acknowledged);
    cluster.agrees_on(&next).await;
    in_its_term && has_more
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_granted_until_a_majority_has_synced() {
    let cluster = Cluster::start(3, |_| {}).await;
    let (leader, follower) = cluster.roles().await;
    let stall = |on| [leader, follower].map(|n| cluster.seats[n].host.stalled.store(on, SeqCst));
    stall(true);
    let outcome = cluster.seats[leader].try_acquire(1).await;
    stall(false);
    assert!(
        matches!(&outcome, Err(CallError::Api(error)) if error.code == ErrorCode::Unavailable),
        "{outcome:?}"
    );
    cluster.agrees_on(&cluster.seats[leader].acquire(1).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_follower_behind_the_purged_log_catches_up_by_snapshot() {
    let mut cluster = Cluster::start(3, |config| config.snapshot_every = Some(5)).await;
    let (leader, follower) = cluster.roles().await;
    cluster.seats[follower].stop().await;
    for token in 0..40 {
        cluster.seats[leader].acquire(token).await;
    }
    for _restart in 0..2 {
        cluster.seats[follower].start().await;
        cluster.agrees_on(&cluster.seats[follower].acquire(rand::random()).await).await;
        cluster.seats[follower].stop().await;
    }
    let log = crate::storage::tests::open(&cluster.seats[follower].config.data_dir).unwrap().log;
    assert!(log.reader.entries(..30).is_empty(), "the early entries came as a snapshot");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_whose_clock_is_a_year_off_grants_by_the_median() {
    let cluster = Cluster::start(3, |_| {}).await;
    let (leader, _) = cluster.roles().await;
    let seat = &cluster.seats[leader];
    let held = seat.acquire(0).await;
    cluster.agrees_on(&held).await;
    for (token, offset) in [(1, YEAR_MS), (2, -YEAR_MS)] {
        seat.host.clock_offset_ms.store(offset, SeqCst);
        seat.acquire(token).await;
        let status = seat.admin().status().await.unwrap();
        let me = status.members.iter().find(|member| member.name == status.name).unwrap();
        assert!((me.clock_offset_ms.unwrap() - offset).abs() < 30_000, "{me:?}");
        assert!(status.advice.iter().any(|line| line.contains("clock")), "{status:?}");
    }
    assert!(seat.admin().validate("default", held.epoch).await.unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_sync_stops_that_node_and_loses_nothing() {
    let mut cluster = Cluster::start(3, |_| {}).await;
    let (leader, follower) = cluster.roles().await;
    let before = cluster.seats[follower].acquire(1).await;
    cluster.seats[leader].host.full.store(true, SeqCst);
    let during = cluster.seats[follower].acquire(2).await;
    let failure = cluster.seats[leader].node.as_ref().unwrap().failed().await;
    assert!(matches!(failure, NodeError::Disk { .. }), "{failure}");

    let seat = &mut cluster.seats[leader];
    seat.stop().await;
    seat.host.full.store(false, SeqCst);
    seat.start().await;
    assert_eq!([seat.acquire(1).await, seat.acquire(2).await], [before, during]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_folder_put_back_from_an_old_copy_is_found_out_and_stays_refused() {
    // Only the leader that took the lost acknowledgements can tell, so it must stay in office.
    let mut cluster = Cluster::start(3, |config| config.heartbeat = Duration::from_secs(2)).await;
    let (leader, follower) = cluster.roles().await;
    cluster.agrees_on(&cluster.seats[leader].acquire(1).await).await;
    let old_copy = cluster.dir.path().join("old-copy");
    copy_dir(&cluster.seats[follower].config.data_dir, &old_copy);
    for token in 2..5 {
        cluster.agrees_on(&cluster.seats[leader].acquire(token).await).await;
    }

    let seat = &mut cluster.seats[follower];
    seat.stop().await;
    seat.config.data_dir = old_copy;
    seat.start().await;
    let failed =
        tokio::time::timeout(Duration::from_secs(60), seat.node.as_ref().unwrap().failed());
    assert!(matches!(failed.await.unwrap(), NodeError::Damaged { .. }));
    seat.stop().await;
    let refusal = Node::start(seat.config.clone()).await.unwrap_err();
    assert!(refusal.to_string().contains("member replace"), "{refusal}");
    until("the rest carry on", async || cluster.seats[leader].try_acquire(9).await.ok()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_member_that_has_moved_is_reached_at_its_new_address() {
    let mut cluster = Cluster::start(3, |_| {}).await;
    let (leader, follower) = cluster.roles().await;
    let admin = cluster.seats[leader].admin();
    let seat = &mut cluster.seats[follower];
    seat.stop().await;
    seat.config.peer_listen = "127.0.0.1:0".into();
    seat.start().await;
    assert_eq!(admin.add_member(&seat.config.listen).await, Ok(true));
    cluster.agrees_on(&cluster.seats[follower].acquire(1).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_voter_cannot_replace_another() {
    let cluster = Cluster::start(3, |_| {}).await;
    let [first, second] = [0, 1].map(|place| cluster.seats[place].node.as_ref().unwrap());
    let admin = cluster.seats[0].admin();
    let refusal = admin.replace_member(first.name(), second.url()).await.unwrap_err();
    assert!(refusal.to_string().contains("votes already"), "{refusal}");
    assert_eq!(admin.status().await.unwrap().members.len(), 3);
}
