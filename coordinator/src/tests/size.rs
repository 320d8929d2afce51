//! Tables that are too large for one message, over links that are slow or break.

use std::fs;
use std::io::{Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use flakelease_common::protocol::Acquire;
use flakelease_common::{Clock, Layout, SystemClock, Token, WorkerSet};
use futures_util::future::{join_all, select_all};
use openraft::async_runtime::WatchReceiver;

use super::links::Links;
use super::rig::{Cluster, Seat, until};
use crate::raft::replica::Turn;
use crate::service::Service;
use crate::table::{Limits, Op, Start};
use crate::{Admin, InitOptions, Origin};

const LEASES: u32 = 4000;

fn service(seat: &Seat) -> &Service {
    &seat.node.as_ref().unwrap().service
}

/// Writes until the entries up to `last` are only in the node's snapshot.
async fn give_up_log(seat: &Seat, last: u64) {
    until("the log is given up", async || {
        seat.acquire(1).await;
        service(seat).raft.metrics().borrow_watched().purged.filter(|id| id.index > last + 8)
    })
    .await;
}

/// One node with a table of over 2 MiB, all of which is in its snapshot. Gives that file's size.
async fn large() -> (Cluster, u64) {
    let cluster = Cluster::start(1, |config| config.snapshot_every = Some(8)).await;
    let node = service(&cluster.seats[0]);
    let (range, none) = (Some(WorkerSet::from(0..=LEASES)), WorkerSet::default());
    node.write(Op::create_pool("large".into(), Layout::SONYFLAKE, range, none)).await.unwrap();
    join_all((0..LEASES).map(|number| {
        until("a lease is granted", async move || {
            let mut body = Acquire::new(Token::from_bits(number.into()), SystemClock.wall());
            body.holder = Some(format!("{number:0512}"));
            node.write(Op::acquire("large".into(), body)).await.ok()
        })
    }))
    .await;
    give_up_log(&cluster.seats[0], node.report().applied).await;
    let size = fs::metadata(cluster.seats[0].config.data_dir.join("snapshot")).unwrap().len();
    (cluster, size)
}

/// While the turn is held, no new snapshot can take the place of the damaged one.
async fn rot_snapshot(seat: &Seat) -> Turn {
    let turn = service(seat).replica.turn().await;
    let file = seat.config.data_dir.join("snapshot");
    let mut file = fs::OpenOptions::new().write(true).open(file).unwrap();
    file.seek(SeekFrom::End(-1000)).and_then(|_| file.write_all(b"rot")).unwrap();
    turn
}

fn breaking() -> Arc<Links> {
    let links = Arc::new(Links::default());
    links.breaks_after.store(600 << 10, SeqCst);
    links
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_crosses_a_slow_link_that_keeps_breaking_and_its_progress_shows() {
    let (cluster, size) = large().await;
    let links = breaking();
    links.bytes_per_ms.store(500, SeqCst);
    let newcomer = Cluster::empty(1, |config| links.attach(config)).await;
    let admin = cluster.admin();
    let progress = until("progress shows", async || {
        let status = admin.status().await.ok()?;
        let sent = status.members.iter().find_map(|member| member.snapshot)?;
        assert!(status.advice.iter().any(|line| line.contains(&sent.to_string())), "{status:?}");
        (1..sent.total_bytes).contains(&sent.sent_bytes).then_some(())
    });
    let (added, ()) = tokio::join!(admin.add_member(&newcomer.seats[0].config.listen), progress);
    assert_eq!(added, Ok(true));
    assert_eq!(newcomer.admin().pool("large").await.unwrap().usage.leases, LEASES);
    // Each break costs the part in flight.
    assert!(links.carried.load(SeqCst) < 3 * size);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_is_sent_once_although_the_log_moves_on_meanwhile() {
    let (cluster, size) = large().await;
    let links = Arc::new(Links::default());
    links.bytes_per_ms.store(500, SeqCst);
    let newcomer = Cluster::empty(1, |config| links.attach(config)).await;
    let (admin, leader) = (cluster.admin(), &cluster.seats[0]);
    let keep_writing = async {
        until("it is being sent", async || (links.carried.load(SeqCst) > size / 2).then_some(()))
            .await;
        for _ in 0..40 {
            leader.acquire(1).await;
        }
    };
    let (added, ()) =
        tokio::join!(admin.add_member(&newcomer.seats[0].config.listen), keep_writing);
    assert_eq!(added, Ok(true));
    let carried = links.carried.load(SeqCst);
    assert!((size..size * 3 / 2).contains(&carried), "{carried} bytes for {size}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_that_has_rotted_stops_its_sender_and_not_its_receiver() {
    let (cluster, _) = large().await;
    let (leader, newcomer) = (&cluster.seats[0], Cluster::empty(1, |_| {}).await);
    let _turn = rot_snapshot(leader).await;
    let admin = cluster.admin();
    tokio::select! {
        failure = leader.node.as_ref().unwrap().failed() => {
            assert!(failure.to_string().contains("checksum"), "{failure}");
        }
        failure = newcomer.seats[0].node.as_ref().unwrap().failed() => panic!("{failure}"),
        added = admin.add_member(&newcomer.seats[0].config.listen) => panic!("{added:?}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_is_not_even_read_while_its_receiver_is_down() {
    let mut cluster = Cluster::start(3, |config| config.snapshot_every = Some(8)).await;
    let (leader, follower) = cluster.roles().await;
    cluster.seats[follower].stop().await;
    let last = service(&cluster.seats[leader]).report().applied;
    give_up_log(&cluster.seats[leader], last).await;
    let live = [leader, (follower + 1) % 3];
    let _turns = join_all(live.map(|place| rot_snapshot(&cluster.seats[place]))).await;
    let nodes = live.map(|place| cluster.seats[place].node.take().unwrap());
    let mut failure = select_all(nodes.iter().map(|node| Box::pin(node.failed())));
    assert!(tokio::time::timeout(Duration::from_secs(2), &mut failure).await.is_err());
    cluster.seats[follower].start().await;
    let (failure, ..) = tokio::time::timeout(Duration::from_secs(60), failure).await.unwrap();
    assert!(failure.to_string().contains("checksum"), "{failure}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_is_saved_and_restored_over_links_that_keep_breaking() {
    let (cluster, size) = large().await;
    let (links, file) = (breaking(), cluster.dir.path().join("backup"));
    let admin = Admin::new([links.proxy(&cluster.seats[0].config.listen)]).unwrap();
    let saved = admin.save_backup(&file).await.unwrap();
    assert!(saved.bytes > 2 << 20 && links.carried.load(SeqCst) < size * 3 / 2);

    // No message between the nodes may be as large as the backup, either.
    let between = Arc::new(Links::default());
    between.breaks_after.store(saved.bytes * 3 / 4, SeqCst);
    let new = Cluster::empty(3, |config| between.attach(config)).await;
    let admin = Admin::new(new.seats.iter().map(|seat| links.proxy(&seat.config.listen))).unwrap();
    let mut options = InitOptions::new(Origin::Backup(file));
    options.wait *= 6;
    assert!(admin.init(&options).await.unwrap().not_before.is_some());
    for seat in &new.seats {
        let pool = until("it has the pool", async || seat.admin().pool("large").await.ok()).await;
        assert_eq!((pool.usage.size, pool.usage.leases), (LEASES + 1, 0));
    }

    let (node, table) = (service(&cluster.seats[0]), Arc::default());
    let (before, start) =
        (node.report().applied, Start::Backup { table, taken_at: saved.taken_at });
    assert!(node.init(Op::init(Limits::default(), start)).await.is_err());
    assert_eq!(node.report().applied, before, "a second restore must stay out of the log");
}

#[tokio::test(flavor = "multi_thread")]
async fn writes_go_on_while_a_snapshot_or_a_backup_is_being_made() {
    let cluster = Cluster::start(1, |config| config.snapshot_every = Some(4)).await;
    let (seat, admin) = (&cluster.seats[0], cluster.admin());
    // As a job that takes for ever would.
    let turn = service(seat).replica.turn().await;
    let writes = async {
        for token in 1..100 {
            seat.acquire(token).await;
        }
        drop(turn);
    };
    let (saved, ()) = tokio::join!(admin.save_backup(cluster.dir.path().join("backup")), writes);
    assert_eq!(saved.unwrap().epoch.get(), 99);
}
