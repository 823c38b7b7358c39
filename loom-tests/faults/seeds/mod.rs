//! The faults, by the part of the source that they break.

mod chunks;
mod deques;
mod elastic;
mod ending;
mod forks;
mod futures;
mod groups;
mod handles;
mod keys;
mod loops;
mod parking;
mod pool;
mod priorities;
mod removal;
mod room;
mod scopes;
mod segments;
mod shutdown;
mod slots;
mod stalls;
mod timers;
mod waiters;

use crate::fault::Fault;

pub const ALL: &[&[Fault]] = &[
    slots::FAULTS,
    segments::FAULTS,
    removal::FAULTS,
    parking::FAULTS,
    pool::FAULTS,
    ending::FAULTS,
    shutdown::FAULTS,
    room::FAULTS,
    elastic::FAULTS,
    handles::FAULTS,
    scopes::FAULTS,
    forks::FAULTS,
    waiters::FAULTS,
    deques::FAULTS,
    loops::FAULTS,
    chunks::FAULTS,
    priorities::FAULTS,
    timers::FAULTS,
    keys::FAULTS,
    groups::FAULTS,
    futures::FAULTS,
    stalls::FAULTS,
];
