//! The jobs of one key.

use std::sync::Arc;

use super::probes::{Borrowed, Progress};
use super::{builder, clean_up, in_either_order, start_asleep};
use crate::base::config::Backend;
use crate::models::check;

/// The second job joins the key's record, or makes a new one that the other worker may take. Returns
/// how many jobs had run before it was submitted.
#[test]
fn a_key_empties_against_its_next_submit() {
    check(2, 0..=1, || {
        let (pool, progress) = (start_asleep(builder(Backend::Mutex, 2)), Progress::new());
        let (keyed, account) = (pool.keyed(), Arc::new(Borrowed::new()));
        let submit = |turn| {
            let (account, note_run) = (Arc::clone(&account), progress.job());
            keyed.execute((), move || {
                if account.touch() == turn {
                    note_run();
                }
            });
        };
        submit(0);
        in_either_order();
        let already = progress.count();
        submit(1);
        progress.wait_for(2);
        drop(keyed);
        clean_up(pool);
        already
    });
}
