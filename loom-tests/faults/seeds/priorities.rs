use crate::fault::Fault;

pub const FAULTS: &[Fault] = &[
    Fault {
        name: "idleness judged by the normal lane alone",
        file: "src/lane/lanes.rs",
        find: "self.iter().map(Lane::tail)",
        replace: "[&self.normal].into_iter().map(Lane::tail)",
        model: "join_against_a_change_of_priority::lock_free",
    },
    Fault {
        name: "an urgent push does not wait for a worker that is going to sleep",
        file: "src/lane/lanes.rs",
        find: "if lane.priority != Priority::Normal {",
        replace: "if false {",
        model: "a_first_urgent_push_against",
    },
    Fault {
        name: "a look at the normal lane alone before sleeping",
        file: "src/lane/consumer.rs",
        find: "let stay_awake = has_any_entry(lanes, heads)",
        replace: "let stay_awake = lanes.normal.has_entry(&mut heads[lanes.normal.priority.index()])",
        model: "a_first_urgent_push_against",
    },
    Fault {
        name: "a look at the normal deque alone before waiting",
        file: "src/lane/consumer.rs",
        find: "lanes.others().iter().any(|lane| lane.span() > 0) ||",
        replace: "",
        model: "a_first_urgent_push_against",
    },
];
