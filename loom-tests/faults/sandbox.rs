//! A copy of the models and the source, in which the faults are seeded and built.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use crate::fault::Fault;
use crate::seeded::{self, SeededFile, Site};

/// All that a build reads, from the top of the repository.
const SOURCES: [&str; 5] = [
    "src",
    "loom-tests/src",
    "loom-tests/faults/main.rs",
    "loom-tests/Cargo.toml",
    "loom-tests/Cargo.lock",
];

pub struct Sandbox<'a> {
    root: PathBuf,
    target: PathBuf,
    seeded: BTreeMap<&'a str, SeededFile<'a>>,
}

impl<'a> Sandbox<'a> {
    /// Seeds the faults in a copy with this name. If any is stale, it says why and returns `None`.
    pub fn new(name: &str, faults: &[&'a Fault]) -> io::Result<Option<Self>> {
        let mut files = read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))?;
        let Some(seeded) = seed(&files, faults) else {
            return Ok(None);
        };
        let texts = seeded.iter();
        files.extend(texts.map(|(path, file)| (path.into(), file.text.clone())));
        let crate_root = files.entry("loom-tests/src/lib.rs".into()).or_default();
        *crate_root += &seeded::switch_source();

        let target = env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
        let target = Path::new(env!("CARGO_MANIFEST_DIR")).join(target);
        let root = target.join(name);
        // A file that has moved would otherwise be in the copy twice.
        for path in read_sources(&root)?.keys() {
            if !files.contains_key(path) {
                fs::remove_file(root.join(path))?;
            }
        }
        for (path, text) in files {
            // Another name keeps cargo from taking this crate's build for the real one's.
            let text = text.replace(env!("CARGO_PKG_NAME"), name);
            write_if_changed(&root.join(path), &text)?;
        }
        Ok(Some(Self {
            root,
            target,
            seeded,
        }))
    }

    /// Returns whether every fault compiles, and names those that do not.
    pub fn check(&self) -> io::Result<bool> {
        Ok(self.cargo(&["check", "--tests"])?.is_some())
    }

    /// Returns the executable of the models, or names the faults that do not compile.
    pub fn build(&self) -> io::Result<Option<PathBuf>> {
        let Some(messages) = self.cargo(&["test", "--lib", "--no-run"])? else {
            return Ok(None);
        };
        let executable = messages.lines().find_map(|line| {
            let line = line.trim().strip_prefix("Executable")?;
            line.split_once('(')?.1.strip_suffix(')')
        });
        let executable = executable.ok_or(io::Error::other("cargo named no executable"))?;
        Ok(Some(self.root.join("loom-tests").join(executable)))
    }

    /// Returns cargo's messages if it succeeds, and otherwise prints its errors.
    fn cargo(&self, arguments: &[&str]) -> io::Result<Option<String>> {
        let output = Command::new(env!("CARGO"))
            .args(arguments)
            .args(["--release", "--message-format=short", "--color=never"])
            .env("CARGO_TARGET_DIR", &self.target)
            .current_dir(self.root.join("loom-tests"))
            .output()?;
        let messages = String::from_utf8_lossy(&output.stderr);
        if output.status.success() {
            return Ok(Some(messages.into()));
        }
        for message in messages.lines().filter(|line| !line.contains("warning: ")) {
            match self.culprit(message) {
                Some((fault, error)) => println!("BROKEN  {} ({error})", fault.name),
                None => println!("{message}"),
            }
        }
        Ok(None)
    }

    /// The fault that a message of the form `path:line:column: error` is about, and that error.
    fn culprit<'m>(&self, message: &'m str) -> Option<(&'a Fault, &'m str)> {
        let (place, error) = message.split_once(": ")?;
        let mut place = place.split(':');
        let (path, line) = (place.next()?, place.next()?.parse().ok()?);
        let (_, file) = self.seeded.iter().find(|(end, _)| path.ends_with(*end))?;
        Some((file.fault_at(line)?, error))
    }
}

/// The files that have faults, with those in them. If any is stale, it says why and returns `None`.
fn seed<'a>(
    files: &BTreeMap<PathBuf, String>,
    faults: &[&'a Fault],
) -> Option<BTreeMap<&'a str, SeededFile<'a>>> {
    let models = files.iter().filter(|(path, _)| !path.starts_with("src"));
    let models = String::from_iter(models.map(|(_, text)| text.as_str()));
    let mut names = BTreeSet::new();
    let mut find_site = |fault: &'a Fault| {
        if !names.insert(fault.name) {
            return Err("another fault has this name".into());
        }
        let source = files.get(Path::new(fault.file));
        let site = Site::find(fault, source.ok_or(format!("there is no {}", fault.file))?)?;
        fault.find_model(&models).map(|()| site)
    };

    let (mut sites, mut is_stale) = (BTreeMap::<_, Vec<_>>::new(), false);
    for fault in faults {
        match find_site(fault) {
            Ok(site) => sites.entry(fault.file).or_default().push(site),
            Err(why) => {
                println!("STALE   {} ({why})", fault.name);
                is_stale = true;
            }
        }
    }
    let seed_file = |(path, sites)| (path, SeededFile::new(&files[Path::new(path)], sites));
    (!is_stale).then(|| sites.into_iter().map(seed_file).collect())
}

/// Those that are under `root`, which is the repository or a copy of it.
fn read_sources(root: &Path) -> io::Result<BTreeMap<PathBuf, String>> {
    let (mut files, mut unread) = (BTreeMap::new(), Vec::from(SOURCES.map(PathBuf::from)));
    while let Some(path) = unread.pop() {
        let full_path = root.join(&path);
        if full_path.is_file() {
            files.insert(path, fs::read_to_string(full_path)?);
        } else if full_path.is_dir() {
            for entry in fs::read_dir(full_path)? {
                unread.push(path.join(entry?.file_name()));
            }
        }
    }
    Ok(files)
}

/// cargo goes by when a file was written, so this spares it a build when nothing has changed.
fn write_if_changed(path: &Path, text: &str) -> io::Result<()> {
    if fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    fs::create_dir_all(path.parent().expect("the file is in the sandbox"))?;
    fs::write(path, text)
}
