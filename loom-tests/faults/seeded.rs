//! Puts all of a file's faults into it at once, each behind a switch.
//!
//! A function gets a copy of its body for each of its faults:
//!
//! ```text
//! fn wake(&self) {
//!     if crate::is_switched_on("no futex wake") { /* the body with that fault */ } else
//!     { /* the body as it was */ }
//! }
//! ```
//!
//! So one build serves every fault, and the line of an error tells whose copy does not compile.

use std::ops::Range;

use crate::fault::{self, Fault};

/// The environment variable that names the fault to switch on.
pub const SWITCH: &str = "SEEDED_FAULT";

/// What the root of the crate must have. It uses `std`'s types, so that loom does not see it.
pub fn switch_source() -> String {
    format!(
        "fn is_switched_on(fault: &str) -> bool {{
            static ON: std::sync::OnceLock<String> = std::sync::OnceLock::new();
            ON.get_or_init(|| std::env::var({SWITCH:?}).unwrap_or_default()) == fault
        }}"
    )
}

/// Where a fault goes in its file.
pub struct Site<'a> {
    fault: &'a Fault,
    replaced: Range<usize>,
    /// With its braces.
    body: Range<usize>,
}

impl<'a> Site<'a> {
    pub fn find(fault: &'a Fault, source: &str) -> Result<Self, String> {
        let replaced = fault.locate(source)?;
        let encloses = |body: &Range<_>| body.start <= replaced.start && replaced.end <= body.end;
        let body = function_bodies(source).find(encloses);
        let body = body.ok_or("the match is not within one function")?;
        Ok(Self {
            fault,
            replaced,
            body,
        })
    }
}

/// A function comes before those inside it. This relies on `rustfmt`'s indentation.
fn function_bodies(source: &str) -> impl Iterator<Item = Range<usize>> {
    let is_qualifier = |word: &&str| word.starts_with("pub") || *word == "unsafe";
    fault::lines(source).filter_map(move |(start, line)| {
        let keyword = line.split_whitespace().find(|word| !is_qualifier(word));
        keyword.filter(|&word| word == "fn")?;
        let indent = &line[..line.len() - line.trim_start().len()];
        let mut rest = fault::lines(&source[start..]);
        let (open, last) = rest.find(|(_, line)| line.trim_end().ends_with(['{', '}', ';']))?;
        let open = open + last.trim_end().strip_suffix('{')?.len();
        let (close, _) =
            rest.find(|(_, line)| line.trim_end().strip_prefix(indent) == Some("}"))?;
        Some(start + open..start + close + indent.len() + 1)
    })
}

pub struct SeededFile<'a> {
    pub text: String,
    /// The lines of each fault's copy of its function, counted from 1.
    copies: Vec<(Range<usize>, &'a Fault)>,
}

impl<'a> SeededFile<'a> {
    pub fn new(source: &str, mut sites: Vec<Site<'a>>) -> Self {
        sites.sort_by_key(|site| site.body.start);
        let (mut text, mut copies, mut copied) = (String::new(), Vec::new(), 0);
        let next_line = |text: &str| text.lines().count() + 1;
        for sites in sites.chunk_by(|a, b| a.body == b.body) {
            let body = sites[0].body.clone();
            text += &format!("{}{{\n", &source[copied..body.start]);
            for site in sites {
                let Fault { name, replace, .. } = site.fault;
                let before = &source[body.start..site.replaced.start];
                let after = &source[site.replaced.end..body.end];
                let first = next_line(&text);
                text += &format!("if crate::is_switched_on({name:?}) ");
                text += &format!("{before}{replace}{after} else\n");
                copies.push((first..next_line(&text), site.fault));
            }
            text += &format!("{}}}", &source[body.clone()]);
            copied = body.end;
        }
        text += &source[copied..];
        Self { text, copies }
    }

    pub fn fault_at(&self, line: usize) -> Option<&'a Fault> {
        let copy = self.copies.iter().find(|(lines, _)| lines.contains(&line));
        copy.map(|&(_, fault)| fault)
    }
}
