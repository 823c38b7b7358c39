use crate::fault::Fault;

pub const FAULTS: &[Fault] = &[
    Fault {
        name: "a stall wakes no watcher",
        file: "src/wait/stall.rs",
        find: "== 1 && self.watchers.has_waiters()",
        replace: "== 1 && false",
        model: "a_stall_against_a_join",
    },
    Fault {
        name: "a look for watchers before the stall",
        file: "src/wait/stall.rs",
        find: "self.unblocked.fetch_sub(1, SeqCst) == 1 && self.watchers.has_waiters()",
        replace: "self.watchers.has_waiters() & (self.unblocked.fetch_sub(1, SeqCst) == 1)",
        model: "a_stall_against_a_join",
    },
    Fault {
        name: "a look for a stall before the watch",
        file: "src/sched/pool.rs",
        find: "watcher.inspect(|watcher| watcher.watch(&self.stall.watchers)); self.stall.is_stalled()",
        replace: "let is_stalled = self.stall.is_stalled(); watcher.inspect(|watcher| watcher.watch(&self.stall.watchers)); is_stalled",
        model: "a_stall_against_a_join",
    },
    Fault {
        name: "a blocked worker is not counted",
        file: "src/wait/signal.rs",
        find: "let observer = observer();",
        replace: "let observer = observer().filter(|_| false);",
        model: "a_stall_against_a_join",
    },
    Fault {
        name: "a scope's owner does not watch for a stall",
        file: "src/api/scope/state.rs",
        find: "pool.may_help(Some(watcher))",
        replace: "pool.may_help(None)",
        model: "a_stall_against_a_scope",
    },
    Fault {
        name: "a scope's owner leaves its jobs in a stalled pool's lane",
        file: "src/api/scope/state.rs",
        find: "|| from_lane.any(|entry| self.end_in_lane(Fate::Help, entry))",
        replace: "",
        model: "a_stall_against_a_scope",
    },
];
