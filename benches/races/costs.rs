//! What a pool costs when it is not saturated: latency, CPU and memory.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{hint, thread};

use super::steps::plain_pool;
use crate::support::contender::{self, Contender, Load};
use crate::support::pools::Pool;
use crate::support::race::{Entrant, Measure, Race};
use crate::support::{job_count, tiny_jobs};

const MILLISECOND: Duration = Duration::from_millis(1);

pub fn latency() -> Vec<Race> {
    let mut races = Vec::new();
    let busy = Duration::from_micros(5);
    for (load, gap, warm_up, jobs) in [
        ("start latency when busy", busy, 0, 5_000),
        ("start latency when busy and warm", busy, 15_000, 5_000),
        ("start latency when cold", MILLISECOND, 0, 200),
    ] {
        for (percentile, workers) in [(50, 2), (50, 8), (99, 2), (99, 8)] {
            let paced = Paced {
                gap,
                warm_up,
                jobs,
                percentile,
            };
            let race = of_all(
                load,
                format!("p{percentile} 1x{workers}"),
                "µs",
                workers,
                paced,
            );
            races.push(if gap < MILLISECOND {
                race
            } else {
                against_plain(race, workers, paced)
            });
        }
    }
    races
}

#[cfg(target_os = "linux")]
pub fn cpu() -> Race {
    let race = of_all("CPU at a trickle", "1x8".into(), "µs a job", 8, Trickle);
    against_plain(race, 8, Trickle)
}

/// The ratio is to the mutex engine, whose workers never spin.
#[cfg(target_os = "linux")]
pub fn worker_cpu() -> Vec<Race> {
    let race = |gap| {
        let load = WorkerTime(Duration::from_micros(gap));
        let mut race = of_all("workers' CPU", format!("{gap} µs"), "µs a job", 2, load);
        for entrant in &mut race.entrants {
            entrant.is_peer = entrant.name == Contender::Mutex.name();
        }
        race
    };
    [20, 50, 100, 200].map(race).into()
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn memory() -> Race {
    of_all(
        super::GLIBC_ONLY,
        "16 B jobs".into(),
        "bytes a job",
        1,
        Backlog,
    )
}

trait Cost: Load<Output = f64> + Copy + 'static {}
impl<L: Load<Output = f64> + Copy + 'static> Cost for L {}

fn of_all(
    load: &'static str,
    cell: String,
    unit: &'static str,
    workers: usize,
    cost: impl Cost,
) -> Race {
    let measure = |contender: Contender| sampled(unit, move || contender.run(workers, &cost));
    Race::measuring(load, cell, measure)
}

/// Where threads sleep between jobs, the yardstick is the pool that does nothing but sleep.
fn against_plain(mut race: Race, workers: usize, cost: impl Cost) -> Race {
    let unit = race.entrants[0].measure.unit();
    race.entrants
        .iter_mut()
        .for_each(|entrant| entrant.is_peer = false);
    race.entrants.push(Entrant {
        name: "plain",
        is_peer: true,
        measure: sampled(unit, move || {
            contender::run_on(plain_pool(workers), workers, &cost)
        }),
    });
    race
}

fn sampled(unit: &'static str, sample: impl Fn() -> f64 + 'static) -> Measure {
    Measure::Cost(unit, Box::new(move || (sample(), job_count::take()).0))
}

/// The time from just before a submit until the job starts, with a job every `gap`.
#[derive(Clone, Copy)]
struct Paced {
    gap: Duration,
    /// Jobs that go first and are left out of the percentile.
    warm_up: usize,
    jobs: usize,
    percentile: usize,
}

impl Load for Paced {
    type Output = f64;

    fn run(&self, pool: &impl Pool) -> f64 {
        // Relaxed throughout: they are read long after they are written.
        static NANOSECONDS: [AtomicU64; 20_000] = [const { AtomicU64::new(0) }; 20_000];
        let cells = &NANOSECONDS[..self.warm_up + self.jobs];
        let mut due = Instant::now();
        for cell in cells {
            if self.gap >= MILLISECOND {
                thread::sleep(self.gap);
            }
            while Instant::now() < due {
                hint::spin_loop();
            }
            let submitted = Instant::now();
            due = submitted + self.gap;
            pool.spawn(move || {
                cell.store(submitted.elapsed().as_nanos() as u64, Relaxed);
                job_count::bump();
            });
        }
        tiny_jobs::wait_for_job_count(cells.len() as u64);
        let mut latencies =
            Vec::from_iter(cells[self.warm_up..].iter().map(|cell| cell.load(Relaxed)));
        latencies.sort_unstable();
        latencies[self.jobs * self.percentile / 100] as f64 / 1e3
    }
}

/// The whole process's CPU time with a job every millisecond, less what the producer's sleeps take.
#[cfg(target_os = "linux")]
#[derive(Clone, Copy)]
struct Trickle;

#[cfg(target_os = "linux")]
impl Load for Trickle {
    type Output = f64;

    fn run(&self, pool: &impl Pool) -> f64 {
        const JOBS: u64 = 200;
        thread::sleep(MILLISECOND * 5);
        let mut spent = -microseconds(libc::CLOCK_PROCESS_CPUTIME_ID);
        for index in 0..JOBS {
            pool.spawn(job_count::tiny_job(index));
            spent += microseconds(libc::CLOCK_THREAD_CPUTIME_ID);
            thread::sleep(MILLISECOND);
            spent -= microseconds(libc::CLOCK_THREAD_CPUTIME_ID);
        }
        (spent + microseconds(libc::CLOCK_PROCESS_CPUTIME_ID)) / JOBS as f64
    }
}

/// The CPU time of every thread but the producer, which spins so as to submit at this interval.
#[cfg(target_os = "linux")]
#[derive(Clone, Copy)]
struct WorkerTime(Duration);

#[cfg(target_os = "linux")]
impl Load for WorkerTime {
    type Output = f64;

    fn run(&self, pool: &impl Pool) -> f64 {
        const JOBS: u64 = 600;
        let others = || {
            microseconds(libc::CLOCK_PROCESS_CPUTIME_ID)
                - microseconds(libc::CLOCK_THREAD_CPUTIME_ID)
        };
        thread::sleep(MILLISECOND);
        let before = others();
        for index in 0..JOBS {
            let due = Instant::now() + self.0;
            pool.spawn(job_count::tiny_job(index));
            while Instant::now() < due {
                hint::spin_loop();
            }
        }
        // A thread's time is brought up to date when it sleeps.
        thread::sleep(MILLISECOND);
        (others() - before) / JOBS as f64
    }
}

#[cfg(target_os = "linux")]
pub fn microseconds(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a live `timespec`.
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0);
    time.tv_sec as f64 * 1e6 + time.tv_nsec as f64 / 1e3
}

/// What glibc has handed out, its own overhead included, for jobs behind a blocked worker.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[derive(Clone, Copy)]
struct Backlog;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
impl Load for Backlog {
    type Output = f64;

    fn run(&self, pool: &impl Pool) -> f64 {
        const JOBS: u64 = 200_000;
        let in_use = || {
            // SAFETY: it has no preconditions.
            let info = unsafe { libc::mallinfo2() };
            (info.uordblks + info.hblkhd) as f64
        };
        let (release, released) = mpsc::channel::<()>();
        pool.spawn(move || _ = released.recv());
        let before = in_use();
        (0..JOBS).for_each(|index| pool.spawn(job_count::tiny_job(index)));
        let bytes = (in_use() - before) / JOBS as f64;
        drop(release);
        tiny_jobs::wait_for_job_count(JOBS);
        bytes
    }
}
