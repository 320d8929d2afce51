//! A file of its own, so that no other test's thread holds a lock at the moment of the fork.
#![cfg(unix)]

mod segments;
mod support;

use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use flakelease_agent::{CounterError, MintError, ulid, uuid7};
use support::Mock;

type Fork = unsafe extern "C" fn() -> libc::pid_t;

/// Forks as `_Fork` does, with no call of the `pthread_atfork` handlers.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
unsafe extern "C" fn raw_clone() -> libc::pid_t {
    let none: libc::c_long = 0;
    // SAFETY: with no flag but the exit signal, the child gets its own copy of this memory.
    unsafe {
        libc::syscall(libc::SYS_clone, libc::c_long::from(libc::SIGCHLD), none, none, none, none)
            as libc::pid_t
    }
}

/// Runs `child` in a fork, and gives what it returned.
#[allow(unsafe_code)]
fn in_fork(fork: Fork, child: impl FnOnce() -> String) -> String {
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    // SAFETY: the process's other threads are idle, and the child never leaves this function.
    let pid = unsafe { fork() };
    assert!(pid >= 0);
    if pid == 0 {
        let said = catch_unwind(AssertUnwindSafe(child)).unwrap_or_else(|_| "a panic".into());
        let _ = writer.write_all(said.as_bytes());
        // SAFETY: it ends the child, and skips the clean-up that belongs to the parent.
        unsafe { libc::_exit(0) }
    }
    drop(writer);
    let mut said = String::new();
    reader.read_to_string(&mut said).unwrap();
    // SAFETY: `pid` is our child, and the status may be null.
    unsafe { libc::waitpid(pid, std::ptr::null_mut(), 0) };
    said
}

#[test]
fn a_forked_child_mints_no_snowflake_or_value_keeps_off_the_lease_and_draws_its_own_uuids_and_ulids()
 {
    check_children_of(libc::fork);
    #[cfg(target_os = "linux")]
    check_children_of(raw_clone);
}

fn check_children_of(fork: Fork) {
    let mock = Mock::start();
    let mut agent = Some(mock.builder().connect_blocking().unwrap());
    assert!((0..1000).all(|_| agent.as_ref().unwrap().next_id().is_ok()));
    let refusal = in_fork(fork, || {
        let agent = agent.take().unwrap();
        let minted = agent.next_id();
        // A child that the guard missed would wait for ever for its parent's thread.
        if minted.is_err() {
            agent.shutdown_blocking();
        }
        format!("{:?}", (minted, agent.status().halt))
    });
    assert_eq!(
        refusal,
        format!("{:?}", (Err::<(), _>(MintError::Forked), Some(MintError::Forked)))
    );
    assert!(mock.books().released.is_empty() && agent.unwrap().next_id().is_ok());

    let (counter, _server) = segments::counter();
    let first = counter.next().unwrap();
    let refusals = in_fork(fork, || format!("{:?}", [counter.next(), counter.try_next()]));
    assert_eq!(refusals, format!("{:?}", [const { Err::<u64, _>(CounterError::Forked) }; 2]));
    assert_eq!(counter.next(), Ok(first + 1));

    // Only the random parts, so that a difference in time cannot hide a shared random state.
    let random_parts =
        || format!("{:x} {:x}", uuid7().unwrap().as_u128() as u32, ulid().unwrap().random());
    let first = random_parts();
    let child = || in_fork(fork, random_parts);
    let with_grandchild = in_fork(fork, || [random_parts(), child(), random_parts()].join(" "));
    let all = [first, child(), child(), with_grandchild, random_parts()].join(" ");
    assert_eq!(all.split(' ').collect::<std::collections::HashSet<_>>().len(), 14, "{all}");
}
