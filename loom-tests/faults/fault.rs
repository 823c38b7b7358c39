//! One edit that breaks the source, and the model that must notice.

use std::ops::Range;

pub struct Fault {
    /// No two faults have the same.
    pub name: &'static str,
    /// From the top of the repository.
    pub file: &'static str,
    /// Must occur exactly once in the file, in the body of a function that does not return an
    /// `impl Trait`. White space and lines of comment are ignored.
    pub find: &'static str,
    pub replace: &'static str,
    /// The test that must fail, or enough of its name.
    pub model: &'static str,
}

impl Fault {
    /// The part of `source` that the fault replaces.
    pub fn locate(&self, source: &str) -> Result<Range<usize>, String> {
        let (offsets, code): (Vec<_>, Vec<_>) = code_bytes(source).unzip();
        let wanted = Vec::from_iter(code_bytes(self.find).map(|(_, byte)| byte));
        let starts = (0..code.len()).filter(|&start| code[start..].starts_with(&wanted));
        match Vec::from_iter(starts)[..] {
            [start] => Ok(offsets[start]..offsets[start + wanted.len() - 1] + 1),
            ref starts => Err(format!("{} matches in {}", starts.len(), self.file)),
        }
    }

    pub fn find_model(&self, model_source: &str) -> Result<(), String> {
        // What follows `::` is the engine.
        let function = self.model.split("::").next().unwrap_or_default();
        match model_source.contains(&format!("fn {function}")) {
            true => Ok(()),
            false => Err(format!("there is no model {function}")),
        }
    }
}

/// Each line of `text`, with the offset at which it starts.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut next = 0;
    text.split_inclusive('\n').map(move |line| {
        next += line.len();
        (next - line.len(), line)
    })
}

/// The bytes that neither `rustfmt` nor a better comment would change, with their offsets.
fn code_bytes(text: &str) -> impl Iterator<Item = (usize, u8)> {
    lines(text)
        .filter(|(_, line)| !line.trim_start().starts_with("//"))
        .flat_map(|(start, line)| (start..).zip(line.bytes()))
        .filter(|(_, byte)| !byte.is_ascii_whitespace())
}
