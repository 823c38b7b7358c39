//! From the mutex pool to millpond one step at a time, to show what each step is worth.

mod careful;
mod eager;
mod job_queue;
mod plain;
mod searching;

use super::queues::Textbook;
use super::{ours, peer};
use crate::queue::Queue;
use crate::store::job::Job;
use crate::support::grid::{self, Shape};
use crate::support::pools::BoxedJob;
use crate::support::race::Race;
use crate::support::tiny_jobs::time_on;
use careful::Careful;
use eager::Eager;
pub use plain::plain_pool;
use searching::Searching;

pub fn races() -> Vec<Race> {
    let race = |shape: Shape| {
        let workers = shape.workers;
        Race {
            load: "design steps",
            cell: shape.to_string(),
            entrants: vec![
                ours("+pacing", move |jobs| {
                    time_on(millpond::ThreadPool::new(workers), shape, jobs)
                }),
                ours("+inline", move |jobs| {
                    time_on(Searching::<Queue<Job>>::start(workers), shape, jobs)
                }),
                ours("+segments", move |jobs| {
                    time_on(Searching::<Queue<BoxedJob>>::start(workers), shape, jobs)
                }),
                ours("+searcher", move |jobs| {
                    time_on(Searching::<Textbook<BoxedJob>>::start(workers), shape, jobs)
                }),
                ours("textbook", move |jobs| {
                    time_on(Eager::<Textbook<BoxedJob>>::start(workers), shape, jobs)
                }),
                peer("careful", move |jobs| {
                    time_on(Careful::start(workers), shape, jobs)
                }),
                peer("plain", move |jobs| {
                    time_on(plain_pool(workers), shape, jobs)
                }),
            ],
        }
    };
    grid::shapes().map(race).collect()
}
