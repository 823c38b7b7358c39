//! One pool for a whole service: tenants with limits, deadlines, a background loop at low priority, a heartbeat
//! that keeps ticking, and a graceful stop from async code.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use millpond::{Builder, Keyed, Priority, ThreadPool, is_cancelled};
use tokio::task::JoinSet;

const DEADLINE: Duration = Duration::from_millis(300);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = Builder::new()
        .num_threads(8)
        .queue_capacity(64)
        .try_build()?;
    // No tenant gets more than three workers, however much it sends.
    let tenants = pool.keyed().concurrency(3);

    // It ends when the pool is closed. Workers leave the loop below for it.
    let beats = Arc::new(AtomicU32::new(0));
    let counted = Arc::clone(&beats);
    let beat = move || _ = counted.fetch_add(1, Relaxed);
    pool.with_priority(Priority::High)
        .submit_every(Duration::from_millis(20), beat);

    let background = pool.with_priority(Priority::Low);
    let index = background
        .clone()
        .submit(move || rebuild_index(&background));

    // Mallory's requests would each take a minute. They hold up nobody else, and end at their deadline.
    let mut requests = JoinSet::new();
    for (tenant, millis) in [("mallory", 60_000), ("ada", 5), ("bo", 10)] {
        for _ in 0..20 {
            requests.spawn(serve(pool.clone(), tenants.clone(), tenant, millis));
        }
    }
    let outcomes = requests.join_all().await;
    for tenant in ["mallory", "ada", "bo"] {
        let in_time = outcomes
            .iter()
            .filter(|&&outcome| outcome == (tenant, true));
        println!("{tenant}: {} of 20 requests in time", in_time.count());
    }
    println!("{} heartbeats meanwhile", beats.load(Relaxed));

    // The work that was accepted may finish, but not for ever.
    tokio::select! {
        () = pool.shutdown_async() => println!("stopped, with {} pages indexed", index.await?),
        () = pool.sleep(Duration::from_secs(5)) => println!("gave up on {} jobs", pool.shutdown_now()),
    }
    Ok(())
}

/// Returns the tenant, and whether the request was served before its deadline.
async fn serve(
    pool: ThreadPool,
    tenants: Keyed<&'static str>,
    tenant: &'static str,
    millis: u32,
) -> (&'static str, bool) {
    // Whichever of the two loses is dropped. That cancels the job, or frees the timer.
    tokio::select! {
        result = tenants.submit_async(tenant, move || work(millis)).cancel_on_drop() => (tenant, result.is_ok()),
        () = pool.sleep(DEADLINE) => (tenant, false),
    }
}

/// Uses every worker that has nothing better to do.
fn rebuild_index(background: &ThreadPool) -> u32 {
    let index_page = |_| {
        work(1);
        1
    };
    background
        .map_reduce(0..2_000, index_page, |a, b| a + b)
        .unwrap_or(0)
}

fn work(millis: u32) {
    for _ in (0..millis).take_while(|_| !is_cancelled()) {
        thread::sleep(Duration::from_millis(1));
    }
}
