//! What `status` tells an operator to do. Pure.

use std::time::Duration;

use flakelease_common::{WallTime, format_duration};

use crate::api::{MemberRole, MemberState, MemberStatus, Status};
use crate::version::Format;

pub(super) fn advice(status: &Status, url: &str, mid_change: bool) -> Vec<String> {
    let name = &status.name;
    if status.members.is_empty() {
        return vec![format!(
            "{name} belongs to no cluster yet. For a new cluster, run `flakelease cluster init`. \
             To add it to one, run `flakelease member add {url}` against that cluster, or \
             `flakelease member replace {name} {url}` if it was a member and has lost its data."
        )];
    }
    let mut advice = Vec::new();
    if status.survivable_failures.is_none() {
        advice.push(
            "There is no quorum. Bring the missing members back; if they are lost for good, stop \
             the rest and run `flakelease cluster init --restore` on empty nodes."
                .to_owned(),
        );
    } else if status.leader.is_none() {
        advice.push(format!("{name} sees no leader. If this lasts, check the peer ports."));
    } else if status.max_ttl_ms.is_none() {
        advice.push("The cluster is not initialised: run `flakelease cluster init` again.".into());
    }
    if mid_change {
        advice.push("A change of members is unfinished: run that command again.".to_owned());
    }
    advice.extend(status.members.iter().filter_map(|member| member_advice(member, status)));
    advice.extend(status.not_before.map(|end| wait_advice(end, status.now)));
    let full = status.pools.iter().filter(|pool| pool.free + pool.lapsed == 0);
    advice.extend(full.map(|pool| format!("Pool {} has no worker left to grant.", pool.name)));
    advice.extend(upgrade_advice(status));
    advice
}

fn member_advice(member: &MemberStatus, status: &Status) -> Option<String> {
    let MemberStatus { name, url, peer_url, .. } = member;
    let offset = member.clock_offset_ms.unwrap_or(0).unsigned_abs();
    Some(match member.state {
        MemberState::Wiped => format!(
            "{name} has come back without its data, and has no vote. Run `flakelease member \
             replace {name} {url}`."
        ),
        MemberState::Unreachable => format!(
            "{name} does not answer at {peer_url}. Start it; if its disk is lost, start an empty \
             node and run `flakelease member replace {name} URL`."
        ),
        MemberState::Up if !member.reads(status.format) => format!(
            "{name} runs an older release, which cannot read the cluster's format {}, and so \
             takes no part. Restart it with the new binary.",
            status.format
        ),
        MemberState::Up if member.role == MemberRole::Learner => {
            format!("{name} has no vote yet. Run the `member add` or `member replace` again.")
        }
        MemberState::Up if offset > status.max_skew_ms?.max(1000) / 2 => {
            let offset = format_duration(Duration::from_millis(offset));
            format!("The clock of {name} is {offset} from the cluster's. Correct it.")
        }
        MemberState::Up | MemberState::Unknown => return None,
    })
}

fn wait_advice(end: WallTime, now: WallTime) -> String {
    format!(
        "No lease is granted for another {}, until {end}: agents of an earlier cluster may be \
         minting until then. Make again any reservation that this cluster does not know of.",
        format_duration(end.since(now))
    )
}

fn upgrade_advice(status: &Status) -> Option<String> {
    let latest = Format::LATEST;
    if status.format >= latest.number() || status.max_ttl_ms.is_none() {
        return None;
    }
    let unready = status.members.iter().filter(|m| !m.reads(latest.number()));
    let names: Vec<_> = unready.map(|member| member.name.as_str()).collect();
    let step = if names.is_empty() {
        format!("Every member can read {latest}: run `flakelease cluster upgrade`.")
    } else {
        let names = names.join(", ");
        format!(
            "`flakelease cluster upgrade` waits for {names} to run a release that reads {latest}."
        )
    };
    Some(format!("The cluster has format {}. {step} {FORMAT_2_BRINGS}", status.format))
}

const FORMAT_2_BRINGS: &str = "Until then it cannot change its limits, keep agents minting through \
                               a restore, notice a second or a lost history, or part clones.";

pub(super) fn disputed_tables(index: u64) -> String {
    format!(
        "The members' lease tables differ at log entry {index}, and no majority says which is \
         right. Bring any missing member back, and the wrong one stops itself. If all are up, stop \
         them and run `flakelease cluster init --restore` on empty nodes."
    )
}
