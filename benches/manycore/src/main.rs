//! `manycore LOAD POOL CORES` runs one load, and prints how many jobs it had and how many µs it took.

mod loads;
mod machine;
mod pools;
mod rings;

use std::time::Duration;
use std::{env, process, thread};

use machine::Timing;
use pools::Pool;

/// A simulated run would only repeat itself.
const TIMED_RUNS: usize = if cfg!(feature = "simulated") { 1 } else { 5 };

fn main() {
    let [_, load, pool, cores] = &Vec::from_iter(env::args())[..] else {
        panic!("usage: manycore LOAD POOL CORES");
    };
    let cores = cores.parse().expect("CORES is a number");
    let Timing { jobs, nanos } = match load.as_str() {
        "ring" => rings::run(pool, cores),
        _ => run_warm(load, pool, cores),
    };
    println!("{jobs} {:.1}", nanos as f64 / 1e3);
    #[cfg(feature = "simulated")]
    machine::print_profile();
    // The workers are still running.
    process::exit(0);
}

/// Returns the median run, after one that warms the pool up. Each starts with the workers asleep.
fn run_warm(load: &str, pool: &str, cores: u64) -> Timing {
    let settings = loads::settings(load, pool, cores as usize);
    let pool = Box::leak(Box::new(Pool::new(pool, &settings)));
    let run = |_| {
        thread::sleep(Duration::from_millis(3));
        #[cfg(feature = "simulated")]
        machine::reset_profile();
        loads::run(load, pool, cores)
    };
    let mut runs = Vec::from_iter((0..=TIMED_RUNS).map(run)).split_off(1);
    runs.sort_by_key(|run| run.nanos);
    runs.swap_remove(TIMED_RUNS / 2)
}
