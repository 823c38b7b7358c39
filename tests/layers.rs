//! The folders of `src/` are its layers, and no file depends on one that depends on it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemUse, UseTree, Visibility};
use walkdir::WalkDir;

/// Lowest first.
const LAYERS: [&str; 10] = [
    "base", "wait", "store", "queue", "thread", "lane", "sched", "task", "api", "process",
];

/// The names in a path, from the root of the crate.
type Names = Vec<String>;
/// Each module, with those that it uses.
type Graph = BTreeMap<Names, BTreeSet<Names>>;

/// The paths that one file mentions, as they are written.
#[derive(Default)]
struct Mentions {
    used: Vec<Names>,
    /// These only pass a name on. Whoever uses that name depends on the file that defines it.
    exported: Vec<Names>,
}

impl Visit<'_> for Mentions {
    fn visit_item_use(&mut self, item: &ItemUse) {
        let paths = match item.vis {
            Visibility::Inherited => &mut self.used,
            _ => &mut self.exported,
        };
        flatten(Names::new(), &item.tree, paths);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let names = path.segments.iter().map(|name| name.ident.to_string());
        self.used.push(names.collect());
        visit::visit_path(self, path);
    }
}

fn flatten(prefix: Names, tree: &UseTree, paths: &mut Vec<Names>) {
    let with = |name: &syn::Ident| [&prefix[..], &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(with(&path.ident), &path.tree, paths),
        UseTree::Name(name) => paths.push(with(&name.ident)),
        UseTree::Rename(rename) => paths.push(with(&rename.ident)),
        UseTree::Glob(_) => paths.push(prefix),
        UseTree::Group(group) => {
            for tree in &group.items {
                flatten(prefix.clone(), tree, paths);
            }
        }
    }
}

struct Source(BTreeMap<Names, Mentions>);

impl Source {
    /// From each file's path under `src/`, and its text.
    fn parse<'a>(files: impl IntoIterator<Item = (&'a Path, &'a str)>) -> Self {
        let parse = |(path, text): (&Path, &str)| {
            let path = path.with_extension("");
            let names = path.iter().map(|name| name.to_str().unwrap().to_owned());
            let module = names.filter(|name| name != "mod" && name != "lib");
            let mut mentions = Mentions::default();
            mentions.visit_file(&syn::parse_file(text).unwrap());
            (module.collect(), mentions)
        };
        Self(files.into_iter().map(parse).collect())
    }

    /// The module that defines what `path` names, or `None` if that is not in another file of this crate.
    fn resolve(&self, from: &Names, path: &[String]) -> Option<Names> {
        let mut module = from.clone();
        for (position, name) in path.iter().enumerate() {
            let child = [&module[..], std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => module.clear(),
                "super" => _ = module.pop(),
                "self" => {}
                _ if self.0.contains_key(&child) => module = child,
                _ if position == 0 => return None,
                _ => {
                    let mut exports = self.0[&module].exported.iter();
                    let export = exports.find(|export| export.last() == Some(name));
                    let origin = export.and_then(|export| self.resolve(&module, export));
                    module = origin.unwrap_or(module);
                    break;
                }
            }
        }
        (module != *from).then_some(module)
    }

    fn graph(&self) -> Graph {
        let uses = |(module, mentions): (&Names, &Mentions)| {
            let resolve = |path: &Names| self.resolve(module, path);
            // A lone name is a variable, even if a module has the same name.
            let used = mentions.used.iter().filter(|path| path.len() > 1);
            // A folder may pass on its own files' names, even if those files use the folder's.
            let exported = mentions.exported.iter().filter_map(resolve);
            let foreign = exported.filter(|origin| !origin.starts_with(module));
            let all = used.filter_map(resolve).chain(foreign);
            (module.clone(), all.collect())
        };
        self.0.iter().map(uses).collect()
    }
}

fn shipped() -> Graph {
    shipped_source().graph()
}

fn shipped_source() -> Source {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let entries = WalkDir::new(&root).into_iter().map(Result::unwrap);
    let paths = entries.map(|entry| entry.into_path());
    let files: Vec<_> = paths
        .filter(|path| path.is_file())
        .map(|path| (fs::read_to_string(&path).unwrap(), path))
        .collect();
    let files = files.iter();
    Source::parse(files.map(|(text, path)| (path.strip_prefix(&root).unwrap(), &**text)))
}

fn upward_imports(graph: &Graph) -> Vec<String> {
    let height = |module: &Names| match module.first() {
        Some(folder) => LAYERS.iter().position(|layer| layer == folder).unwrap(),
        None => LAYERS.len(),
    };
    let imports = graph
        .iter()
        .flat_map(|(from, used)| used.iter().map(move |to| (from, to)));
    imports
        .filter(|(from, to)| height(to) > height(from))
        .map(|(from, to)| format!("{} uses {}", from.join("::"), to.join("::")))
        .collect()
}

/// The modules that depend on themselves, through any number of others.
fn modules_in_cycles(graph: &Graph) -> Vec<String> {
    let reaches_itself = |start: &&Names| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![*start]);
        while let Some(module) = next.pop() {
            next.extend(graph[module].iter().filter(|used| seen.insert(*used)));
        }
        seen.contains(start)
    };
    let modules = graph.keys().filter(reaches_itself);
    modules.map(|module| module.join("::")).collect()
}

#[test]
fn lib_is_the_only_loose_file() {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let expected = LAYERS.into_iter().chain(["lib.rs"]).map(String::from);
    assert_eq!(BTreeSet::from_iter(names), BTreeSet::from_iter(expected));
}

#[test]
fn one_function_starts_every_thread() {
    let starts_thread = |path: &Names| {
        let is_start = |name: &str| ["Builder", "spawn", "scope"].contains(&name);
        let is_std = matches!(&*path[0], "std" | "thread") || path.contains(&"sync".into());
        is_std && (path.windows(2)).any(|pair| pair[0] == "thread" && is_start(&pair[1]))
    };
    let source = shipped_source();
    let files = source.0.iter();
    let starters = files.filter(|(_, mentions)| mentions.used.iter().any(starts_thread));
    let starters = Vec::from_iter(starters.map(|(module, _)| module.join("::")));
    assert_eq!(starters, ["base::spawn"]);
}

#[test]
fn no_layer_uses_a_higher_one() {
    assert_eq!(upward_imports(&shipped()), [""; 0]);
}

#[test]
fn no_imports_form_a_cycle() {
    assert_eq!(modules_in_cycles(&shipped()), [""; 0]);
}

#[test]
fn the_checks_see_through_groups_exports_and_paths_in_code() {
    let files = [
        ("lib.rs", "pub use api::pool::Pool;"),
        ("api/mod.rs", ""),
        ("api/pool.rs", "use crate::base::{A, c::{self, C}};"),
        ("base/mod.rs", "pub(crate) use a::A;"),
        ("base/a.rs", "fn f() { crate::Pool::new(); }"),
        ("base/c.rs", "use std::fmt;"),
    ];
    let graph = Source::parse(files.map(|(path, text)| (Path::new(path), text))).graph();
    assert_eq!(upward_imports(&graph), ["base::a uses api::pool"]);
    assert_eq!(modules_in_cycles(&graph), ["api::pool", "base::a"]);
}
