//! `manycore LOAD POOL CORES` runs one load on the simulated machine, and prints how many µs it took.

mod loads;
mod machine;
mod pools;
mod rings;

use std::time::Duration;
use std::{env, process, thread};

use pools::Pool;

fn main() {
    let [_, load, pool, cores] = &Vec::from_iter(env::args())[..] else {
        panic!("usage: manycore LOAD POOL CORES");
    };
    let cores = cores.parse().expect("CORES is a number");
    let nanos = match load.as_str() {
        "ring" => rings::run(pool, cores),
        _ => run_warm(load, pool, cores),
    };
    println!("{:.1}", nanos as f64 / 1e3);
    machine::print_profile();
    // The workers are still running.
    process::exit(0);
}

/// The first run warms the pool up. Each starts with the workers asleep.
fn run_warm(load: &str, pool: &str, cores: u64) -> u64 {
    let settings = loads::settings(load, pool, cores as usize);
    let pool = Box::leak(Box::new(Pool::new(pool, &settings)));
    let [_, warm] = [(); 2].map(|()| {
        thread::sleep(Duration::from_millis(3));
        machine::reset_profile();
        loads::run(load, pool, cores)
    });
    warm
}
