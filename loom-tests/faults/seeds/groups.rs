use crate::fault::Fault;

pub const FAULTS: &[Fault] = &[
    Fault {
        name: "a look for the reader before the notice",
        file: "src/task/unordered.rs",
        find: "let _ = self.ended.newest.fetch_update(SeqCst, Relaxed, push); if self.ended.reader.has_waiters() {",
        replace: "let has_reader = self.ended.reader.has_waiters(); let _ = self.ended.newest.fetch_update(SeqCst, Relaxed, push); if has_reader {",
        model: "jobs_end_against_join_next",
    },
    Fault {
        name: "no second look at the cancel after a spawn",
        file: "src/api/scope/state.rs",
        find: "if self.cancelled.load(SeqCst) != 0 {",
        replace: "if false {",
        model: "the_first_error_against_a_spawn::mutex",
    },
];
