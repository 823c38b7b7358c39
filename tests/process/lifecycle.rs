//! How workers are recycled and stopped.

use std::collections::BTreeSet;

use crate::common::in_own_process;
use crate::support::*;
use crate::worker::{Reply, Role, Task};

#[test]
fn workers_are_recycled_after_their_share_of_jobs() {
    on_both_engines(|builder| {
        let (pool, runs) = (build(builder.jobs_per_worker(2)), Register::new());
        let handles: Vec<_> = (0..20).map(|_| pool.submit(runs.then(Task::Pid))).collect();
        let replies: Vec<_> = handles.into_iter().map(reply).collect();
        let pids = runs.pids();
        assert_eq!(replies, Vec::from_iter(pids.iter().map(|&p| Reply::Pid(p))));
        assert!(
            pids.chunks(2)
                .all(|two| two[0] == two[1] && !exists(two[0]))
        );
        assert_eq!(BTreeSet::from_iter(pids).len(), 10);
    });
}

#[test]
fn each_worker_stops_alone_and_drops_its_handler() {
    on_both_backends(|backend| {
        let stopped = Register::new();
        let builder = builder(backend, Role::SignOnStop(stopped.path()));
        let pool = build(builder.num_workers(4).jobs_per_worker(1));
        let mut held = Vec::from_iter((0..4).map(|_| {
            let register = Register::new();
            (
                pool.submit(register.hold()),
                register.wait_for(1)[0],
                register,
            )
        }));
        for index in [2, 0, 1, 0] {
            let (handle, pid, register) = held.remove(index);
            drop(register);
            assert_eq!(reply(handle), Reply::Done);
            assert_eq!(stopped.pids().last(), Some(&pid));
            assert!(!exists(pid) && held.iter().all(|(_, other, _)| exists(*other)));
        }
        drop(pool);
        assert_eq!(stopped.pids().len(), 8);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn no_socket_reaches_a_sibling_or_a_program_that_a_job_starts() {
    use std::fs;

    in_own_process(|| {
        on_both_engines(|builder| {
            let pool = build(builder.num_workers(4));
            for pid in all_pids(&pool, 4) {
                let open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
                let targets = open.map(|fd| fs::read_link(fd.unwrap().path()).unwrap());
                let sockets = targets.filter(|to| to.to_string_lossy().starts_with("socket:"));
                assert_eq!(sockets.count(), 2);
            }
            let Reply::Text(listing) = reply(pool.submit(Task::ListDescriptors)) else {
                panic!("not a listing");
            };
            assert!(listing.contains("pipe:") && !listing.contains("socket:"));
        });
    });
}

#[test]
fn drop_drains_the_pool_and_leaves_no_process_and_no_descriptor() {
    in_own_process(|| {
        on_both_engines(|builder| {
            let descriptors = || std::fs::read_dir("/dev/fd").unwrap().count();
            let before = descriptors();
            let pool = build(builder.num_workers(3).jobs_per_worker(2));
            let task = |n| {
                if n % 5 == 0 {
                    Task::Segfault
                } else {
                    Task::Pid
                }
            };
            let handles: Vec<_> = (0..30).map(|n| pool.submit(task(n))).collect();
            drop(pool);

            assert_childless();
            assert_eq!(descriptors(), before);
            assert!(handles.iter().all(Handle::is_finished));
            let replies = handles
                .into_iter()
                .flat_map(|handle| handle.join().unwrap());
            assert_eq!(replies.count(), 24);
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
fn each_worker_costs_two_threads_and_two_descriptors() {
    use crate::common::linux;

    in_own_process(|| {
        on_both_engines(|builder| {
            let descriptors = || std::fs::read_dir("/dev/fd").unwrap().count();
            let (threads, before) = (linux::threads(), descriptors());
            let _pool = build(builder.num_workers(3));
            assert_eq!(linux::threads_since(&threads).len(), 6);
            assert_eq!(descriptors(), before + 6);
        });
    });
}

#[test]
fn a_worker_that_will_not_exit_is_killed() {
    on_both_backends(|backend| {
        let pool = build(builder(backend, Role::HangOnStop));
        let pid = worker_pid(&pool);
        drop(pool);
        assert!(!exists(pid));
    });
}
