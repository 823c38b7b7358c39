//! A thread that lends its stack to another, which waits meanwhile.
//!
//! A helper belongs to one thread, and ends with it or when it has been idle for a while. That thread never waits
//! for the end, so the destructors of the helper's thread-locals may use the pool, as a retired worker's may. A
//! worker's helper is in the same [`ThreadSet`](super::thread_set::ThreadSet), so a shutdown waits for it.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem, panic};

use super::context::Loan;
use super::thread_set::Identity;
use crate::base::deadline::Deadline;
use crate::base::spawn::spawn;
use crate::base::sync::{Condvar, Mutex, local};
use crate::base::unwind;
use crate::wait::signal;

/// How long an idle helper keeps its stack.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

local! {
    static HELPER: Cell<Option<Helper>> = const { Cell::new(None) };
}

/// Calls `step` on the current thread's helper, with at least this much stack and with this thread's context. If no
/// thread can be started, the rest of this thread's stack is the best that there is.
pub(super) fn run<R: Send>(stack_size: usize, step: impl FnOnce() -> R + Send) -> R {
    let (mut step, mut output) = (Some(step), None);
    let identity = Identity::current();
    identity.assume(|| {
        let (loan, observer) = (Loan::new(), signal::observer());
        let (step, output) = (&mut step, &mut output);
        let mut call = move || {
            let step = || unwind::catch(step.take().expect("a step runs once"));
            // SAFETY: the lender is in `Helper::run`, and does nothing but wait.
            *output = Some(signal::observed_by(observer.clone(), || unsafe {
                loan.enter(step)
            }));
        };
        let kept = HELPER.try_with(Cell::take).ok().flatten();
        let helper = kept
            .filter(|helper| helper.stack_size >= stack_size && helper.run(&mut call))
            .or_else(|| Helper::start(&identity, stack_size, &mut call).ok());
        _ = HELPER.try_with(|kept| kept.set(helper));
    });
    match output {
        Some(output) => output.unwrap_or_else(|payload| panic::resume_unwind(payload)),
        None => step.expect("the step has not run")(),
    }
}

type Call<'a> = &'a mut (dyn FnMut() + Send + 'a);

enum Phase {
    Idle,
    Called(Call<'static>),
    Busy,
    Ended,
}

struct Mailbox {
    phase: Mutex<Phase>,
    changed: Condvar,
}

struct Helper {
    mailbox: Arc<Mailbox>,
    stack_size: usize,
}

impl Helper {
    /// Starts a helper, and waits until it has made its first call.
    fn start(owner: &Identity, stack_size: usize, call: Call<'_>) -> io::Result<Self> {
        let mailbox = Arc::new(Mailbox {
            phase: Mutex::new(Phase::Idle),
            changed: Condvar::new(),
        });
        let (name, theirs) = (Some("millpond-helper"), Arc::clone(&mailbox));
        let serve = move || unwind::forbid(|| theirs.serve());
        match &owner.set {
            Some(set) => set.spawn(name, stack_size, serve)?,
            None => drop(spawn(name, Some(stack_size), serve)?),
        }
        let helper = Self {
            mailbox,
            stack_size,
        };
        helper.run(call);
        Ok(helper)
    }

    /// Has the helper make the call, which must not unwind. Returns false if the helper has ended.
    fn run(&self, call: Call<'_>) -> bool {
        let Mailbox { phase, changed } = &*self.mailbox;
        let mut phase = phase.lock();
        if matches!(*phase, Phase::Ended) {
            return false;
        }
        // SAFETY: the helper is done with the call when it turns `Idle`, which this waits for without unwinding.
        *phase = Phase::Called(unsafe { mem::transmute::<Call<'_>, Call<'static>>(call) });
        unwind::forbid(|| {
            changed.notify_one();
            while matches!(*phase, Phase::Called(_) | Phase::Busy) {
                phase = changed.wait(phase, None);
            }
        });
        true
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        *self.mailbox.phase.lock() = Phase::Ended;
        self.mailbox.changed.notify_one();
    }
}

impl Mailbox {
    fn serve(&self) {
        // The first call is sure to come.
        let (mut phase, mut expiry) = (self.phase.lock(), Deadline::NEVER);
        loop {
            while matches!(*phase, Phase::Idle) && !expiry.has_passed() {
                phase = self.changed.wait(phase, expiry.remaining());
            }
            let Phase::Called(call) = mem::replace(&mut *phase, Phase::Ended) else {
                return;
            };
            *phase = Phase::Busy;
            drop(phase);
            call();
            (phase, expiry) = (self.phase.lock(), Deadline::after(KEEP_ALIVE));
            *phase = Phase::Idle;
            self.changed.notify_one();
        }
    }
}
