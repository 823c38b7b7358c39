//! Runs a model, and tells a failure that it found from any other end.

use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{fmt, thread};

use crate::seeded::SWITCH;

/// Panics that mean loom gave up, and not that it found something.
const LOOM_GAVE_UP: [&str; 2] = ["maximum number of branches", "fully deterministic"];

/// The time allowed to find a fault. Every one is found in a small part of it.
const TIME_TO_FAIL: Duration = Duration::from_secs(180);

/// A model that passes has to explore every schedule.
const TIME_TO_PASS: Duration = Duration::from_secs(900);

pub enum Verdict {
    Passed,
    /// By an assertion, a data race or a deadlock. Only this catches a fault.
    Failed(String),
    /// A slow model that would pass looks the same, so this does not catch a fault.
    Hung,
    Inconclusive(String),
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed => f.write_str("passed"),
            Self::Failed(why) => write!(f, "failed: {why}"),
            Self::Hung => f.write_str("hung, and was stopped"),
            Self::Inconclusive(why) => write!(f, "gave no answer: {why}"),
        }
    }
}

impl Verdict {
    /// Runs the model with this fault switched on. It runs without cargo, so that killing the child
    /// really ends it.
    pub fn of(executable: &Path, model: &str, fault: Option<&str>) -> io::Result<Self> {
        let mut child = Command::new(executable)
            .args(["--nocapture", "--test-threads=1", model])
            .env(SWITCH, fault.unwrap_or_default())
            .env("RUST_BACKTRACE", "0")
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut stderr = child.stderr.take().expect("it is piped");
        let (sender, output) = mpsc::channel();
        thread::spawn(move || {
            let mut bytes = Vec::new();
            _ = sender.send(stderr.read_to_end(&mut bytes).map(|_| bytes));
        });
        let Ok(output) = output.recv_timeout(fault.map_or(TIME_TO_PASS, |_| TIME_TO_FAIL)) else {
            child.kill()?;
            child.wait()?;
            return Ok(Self::Hung);
        };
        match child.wait()?.success() {
            true => Ok(Self::Passed),
            false => Ok(Self::diagnose(&String::from_utf8_lossy(&output?))),
        }
    }

    fn diagnose(stderr: &str) -> Self {
        let mut from_panic = stderr.lines().skip_while(|l| !l.contains("panicked at"));
        match from_panic.nth(1) {
            None => Self::Inconclusive("it crashed without an assertion".into()),
            Some(why) if LOOM_GAVE_UP.iter().any(|text| why.contains(text)) => {
                Self::Inconclusive(why.into())
            }
            Some(why) => Self::Failed(why.split([';', ':']).next().unwrap_or(why).into()),
        }
    }
}
