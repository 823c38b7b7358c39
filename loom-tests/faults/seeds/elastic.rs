use crate::fault::Fault;

pub const FAULTS: &[Fault] = &[
    Fault {
        name: "a submitter adds no worker",
        file: "src/sched/scaler.rs",
        find: "self.adjust_workers(&mut self.sizing.registry.lock());",
        replace: "",
        model: "two_jobs_grow_the_pool::lock_free",
    },
    Fault {
        name: "the last idle worker to take a job adds none",
        file: "src/sched/scaler.rs",
        find: "mark_busy(); self.adjust_workers(&mut workers);",
        replace: "mark_busy(); self.sizing.can_grow.store(true, SeqCst);",
        model: "two_jobs_grow_the_pool::mutex",
    },
    Fault {
        name: "a retired worker stays in the registry",
        file: "src/sched/scaler.rs",
        find: "workers.release_slot(index); self.adjust",
        replace: "self.adjust",
        model: "last_worker_retires_against_a_submit::mutex",
    },
    Fault {
        name: "the last worker ignores a submitter",
        file: "src/sched/scaler.rs",
        find: "Acquire) >= SUBMITTER",
        replace: "Acquire) >= usize::MAX",
        model: "last_worker_retires_with_no_successor::mutex",
    },
    Fault {
        name: "the last worker ignores a queued job",
        file: "src/sched/scaler.rs",
        find: "match self.lanes.has_more_than(0) {",
        replace: "match false {",
        model: "last_worker_retires_with_no_successor::lock_free",
    },
    Fault {
        name: "the last worker leaves its bit set",
        file: "src/sched/scaler.rs",
        find: "fetch_and(!HAS_WORKER,",
        replace: "fetch_and(!0,",
        model: "last_worker_retires_with_no_successor::mutex",
    },
    Fault {
        name: "the last submitter does not wake a worker that would retire",
        file: "src/sched/scaler.rs",
        find: "Release) == SUBMITTER {",
        replace: "Release) == usize::MAX {",
        model: "last_worker_retires_against_a_submit::mutex",
    },
];
