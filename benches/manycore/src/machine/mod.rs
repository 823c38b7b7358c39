//! The machine as the loads see it, which is simulated or real. All times are in its nanoseconds.

#[cfg_attr(feature = "simulated", path = "simulated.rs")]
#[cfg_attr(not(feature = "simulated"), path = "real.rs")]
mod probes;

use std::iter::Sum;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

pub use probes::work;
use probes::{job_done, jobs_done, last_job_done, now};
#[cfg(feature = "simulated")]
pub use probes::{print_profile, reset_profile};

/// How long some jobs, items or leaves took.
pub struct Timing {
    pub jobs: u64,
    pub nanos: u64,
}

impl Sum for Timing {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let (jobs, nanos) = parts.fold((0, 0), |sum, part| (sum.0 + part.jobs, sum.1 + part.nanos));
        Self { jobs, nanos }
    }
}

/// Computes for this long, and counts a job as done.
pub fn job(nanos: u64) {
    work(nanos);
    job_done();
}

/// The time from the start of `submit` until that many jobs are done.
pub fn until_done(jobs: u64, submit: impl FnOnce()) -> Timing {
    let (goal, start) = (jobs_done() + jobs, now());
    submit();
    while jobs_done() < goal {
        thread::sleep(Duration::from_micros(20));
    }
    let nanos = last_job_done() - start;
    Timing { jobs, nanos }
}

pub fn timed(jobs: u64, work: impl FnOnce()) -> Timing {
    let start = now();
    work();
    let nanos = now() - start;
    Timing { jobs, nanos }
}

/// As `until_done`, with the jobs' numbers shared out among new threads that each `submit` theirs.
pub fn from_producers(producers: u64, jobs: u64, submit: impl Fn(u64) + Sync) -> Timing {
    let (start_line, submit) = (&Barrier::new(producers as usize + 1), &submit);
    thread::scope(|scope| {
        for producer in 0..producers {
            scope.spawn(move || {
                start_line.wait();
                (producer * jobs / producers..(producer + 1) * jobs / producers).for_each(submit);
            });
        }
        until_done(jobs, || _ = start_line.wait())
    })
}
