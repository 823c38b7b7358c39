//! A thread that lends its stack to another, which waits meanwhile.
//!
//! A helper belongs to one thread, and ends when that dismisses it or when it has been idle for a while. Its owner
//! never waits for the end, so the destructors of the helper's thread-locals may use the pool, as a retired
//! worker's may. A worker's helper is in the same [`ThreadSet`], so a shutdown waits for it.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};
use std::time::Duration;
use std::{io, mem};

use super::context::Loan;
use super::thread_set::{Identity, ThreadSet};
use crate::base::deadline::Deadline;
use crate::base::native_id::NativeId;
use crate::base::spawn::spawn;
use crate::base::sync::{Condvar, Mutex};
use crate::base::unwind;
use crate::wait::signal;

/// How long an idle helper keeps its stack.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

/// The idle helpers, by their owners. A thread-local would be gone when other thread-locals' destructors need it.
fn with_idle<R>(access: impl FnOnce(&mut BTreeMap<NativeId, Helper>) -> R) -> R {
    static IDLE: std::sync::Mutex<BTreeMap<NativeId, Helper>> =
        std::sync::Mutex::new(BTreeMap::new());
    access(&mut IDLE.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Makes the call on the current thread's helper, with at least this much stack and with this thread's context.
/// The call must not unwind.
pub(super) fn run(stack_size: usize, call: Call<'_>) -> io::Result<()> {
    let (owner, identity) = (NativeId::current(), Identity::current());
    let helper = match with_idle(|idle| idle.remove(&owner)) {
        Some(helper) if helper.stack_size >= stack_size => helper,
        _ => Helper::start(owner, identity.set(), stack_size)?,
    };
    identity.assume(|| {
        let (loan, observer) = (Loan::new(), signal::observer());
        helper.call(&mut move || {
            // SAFETY: the lender is in `Helper::call`, and does nothing but wait.
            signal::observed_by(observer.clone(), || unsafe { loan.enter(&mut *call) });
        });
    });
    with_idle(|idle| idle.insert(owner, helper));
    Ok(())
}

/// Ends the helper of this thread, if that is idle.
pub(super) fn dismiss(owner: NativeId) {
    drop(with_idle(|idle| idle.remove(&owner)));
}

type Call<'a> = &'a mut (dyn FnMut() + Send + 'a);

enum Phase {
    Idle,
    Called(Call<'static>),
    Busy,
    Dismissed,
}

struct Mailbox {
    phase: Mutex<Phase>,
    changed: Condvar,
}

/// The thread lives until this is dropped.
struct Helper {
    mailbox: Arc<Mailbox>,
    stack_size: usize,
}

impl Helper {
    fn start(owner: NativeId, set: Option<Arc<ThreadSet>>, stack_size: usize) -> io::Result<Self> {
        let mailbox = Arc::new(Mailbox {
            phase: Mutex::new(Phase::Idle),
            changed: Condvar::new(),
        });
        let (name, theirs) = (Some("millpond-helper"), Arc::clone(&mailbox));
        let serve = move || unwind::forbid(|| theirs.serve(owner));
        match set {
            Some(set) => set.spawn(name, stack_size, serve)?,
            None => drop(spawn(name, Some(stack_size), serve)?),
        }
        Ok(Self {
            mailbox,
            stack_size,
        })
    }

    fn call(&self, call: Call<'_>) {
        let Mailbox { phase, changed } = &*self.mailbox;
        // SAFETY: the helper is done with the call when it turns `Idle`, which this waits for without unwinding.
        let call = unsafe { mem::transmute::<Call<'_>, Call<'static>>(call) };
        unwind::forbid(|| {
            let mut phase = phase.lock();
            *phase = Phase::Called(call);
            changed.notify_one();
            while !matches!(*phase, Phase::Idle) {
                phase = changed.wait(phase, None);
            }
        });
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        *self.mailbox.phase.lock() = Phase::Dismissed;
        self.mailbox.changed.notify_one();
    }
}

impl Mailbox {
    fn serve(&self, owner: NativeId) {
        loop {
            let (mut phase, expiry) = (self.phase.lock(), Deadline::after(KEEP_ALIVE));
            while matches!(*phase, Phase::Idle) && !expiry.has_passed() {
                phase = self.changed.wait(phase, expiry.remaining());
            }
            if matches!(*phase, Phase::Idle) {
                drop(phase);
                // This does nothing if the owner has just taken the helper, to call it.
                dismiss(owner);
                continue;
            }
            let Phase::Called(call) = mem::replace(&mut *phase, Phase::Busy) else {
                return;
            };
            drop(phase);
            call();
            *self.phase.lock() = Phase::Idle;
            self.changed.notify_one();
        }
    }
}
