use crate::fault::Fault;

pub const FAULTS: &[Fault] = &[
    Fault {
        name: "a canceller does not count as busy",
        file: "src/sched/end.rs",
        find: "let job = self.lanes.while_busy(|| {",
        replace: "let job = unwind::forbid(|| {",
        model: "join_against_a_cancel::mutex",
    },
    Fault {
        name: "a canceller counts as busy only once it has the job",
        file: "src/sched/end.rs",
        find: "let job = self.lanes.while_busy(|| { let Taken { job, waited } = take()?;",
        replace: "let taken = take(); let job = self.lanes.while_busy(|| { let Taken { job, waited } = taken?;",
        model: "join_against_a_cancel::mutex",
    },
    Fault {
        name: "a cancelled job keeps its room",
        file: "src/sched/end.rs",
        find: "self.record(Event::Cancelled); self.release(waited);",
        replace: "self.record(Event::Cancelled);",
        model: "cancel_against_a_blocked_submitter::mutex",
    },
    Fault {
        name: "a cancelled job frees its room twice",
        file: "src/sched/end.rs",
        find: "self.record(Event::Cancelled);",
        replace: "self.record(Event::Cancelled); self.release(waited);",
        model: "cancel_against_a_worker_frees_room_once::lock_free",
    },
    Fault {
        name: "a job that starts keeps its room",
        file: "src/sched/end.rs",
        find: "self.release(waited); started();",
        replace: "started();",
        model: "room_against_a_blocked_submitter::mutex",
    },
    Fault {
        name: "a dropped job stays counted as queued",
        file: "src/sched/end.rs",
        find: "if !matches!(waited, Waited::Asleep) {",
        replace: "if false {",
        model: "join_against_a_cancel::mutex",
    },
    Fault {
        name: "a discarded job is not tallied",
        file: "src/sched/end.rs",
        find: "self.lanes.lifecycle.count_discard(take)",
        replace: "take()",
        model: "discard_against_a_worker::mutex",
    },
    Fault {
        name: "a helper runs a job during a discard",
        file: "src/sched/end.rs",
        find: "Fate::Help if self.is_discarding() => self.discard_taken(take),",
        replace: "",
        model: "discard_against_a_key_that_it_frees",
    },
    Fault {
        name: "a discarded job is tallied after it has been taken",
        file: "src/sched/end.rs",
        find: "self.lanes.lifecycle.count_discard(take)",
        replace: "{ let taken = take(); self.lanes.lifecycle.count_discard(|| taken) }",
        model: "a_worker_waits_for_a_key_against_discard::mutex",
    },
    Fault {
        name: "a cancel that lost the job claims to have won",
        file: "src/task/home.rs",
        find: ".and_then(end) == Some(true)",
        replace: ".and_then(end).is_some()",
        model: "cancel_against_start",
    },
];
