//! No socket of the pool's reaches another program.

#![cfg(target_os = "linux")]

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use millpond::process::Builder;

use crate::common::in_own_process;
use crate::starting::wrapped;
use crate::support::*;
use crate::worker::{self, Role};

#[track_caller]
fn assert_lists_no_socket(listing: &[u8]) {
    let listing = String::from_utf8_lossy(listing);
    assert!(
        listing.contains("/proc/") && !listing.contains("socket:"),
        "{listing}"
    );
}

#[test]
fn a_child_that_the_program_starts_while_a_worker_restarts_inherits_no_socket() {
    in_own_process(|| {
        on_both_backends(|backend| {
            let (mut near, far) = UnixStream::pair().unwrap();
            let far = Arc::new(far);
            let builder = Builder::new(move || {
                let (mut command, far) = (worker::command(&Role::Serve), Arc::clone(&far));
                // This holds the pool in the middle of starting the worker.
                let meet = move || (&*far).write_all(&[0]).and((&*far).read_exact(&mut [0]));
                // SAFETY: it only reads and writes a socket, which is async-signal-safe.
                unsafe { command.pre_exec(meet) };
                command
            });
            let builder = builder.backend(backend).num_workers(1).jobs_per_worker(1);
            let user = thread::spawn(|| worker_pid(&build(builder)));
            let listings = ["the first worker", "its replacement"].map(|_| {
                near.read_exact(&mut [0]).unwrap();
                let listing = Command::new("ls").args(["-l", "/proc/self/fd"]).output();
                near.write_all(&[0]).unwrap();
                listing.unwrap().stdout
            });
            user.join().unwrap();
            listings
                .iter()
                .for_each(|listing| assert_lists_no_socket(listing));
        });
    });
}

#[test]
fn a_child_that_a_worker_starts_before_it_serves_inherits_no_socket() {
    in_own_process(|| {
        on_both_backends(|backend| {
            let listing = Register::new();
            let path = listing.path();
            let builder = Builder::new(move || {
                let script = r#"ls -l /proc/self/fd >"$LISTING"; exec "$@""#;
                let mut command = wrapped(script, &Role::Serve);
                command.env("LISTING", &path);
                command
            });
            build(builder.backend(backend).num_workers(1));
            assert_lists_no_socket(&fs::read(listing.path()).unwrap());
        });
    });
}
