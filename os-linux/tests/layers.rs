//! Checks the layers of each library's files, by the paths that each of them names.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each may use only those before it, and the files at the top.
const LAYERS: [&str; 4] = ["sys", "transport", "driver", "api"];
const CORE_LAYERS: [&str; 7] =
    ["memory", "fifo", "freestack", "link", "bridge", "transfer", "endpoint"];
/// The folders of `transport` that know nothing of each other.
const TRANSPORTS: [&str; 3] = ["local", "window", "carrier"];

/// A path, such as that of a module from the crate's root.
type Name = Vec<String>;
/// For each module that is a file, the paths that it names, or the files that those lead to.
type Graph = BTreeMap<Name, BTreeSet<Name>>;

/// Words and single marks, without comments and tests.
fn tokens(text: &str) -> Vec<String> {
    let code = text.split("\nmod tests {").next().unwrap().lines();
    let mut spaced = String::new();
    for c in code.flat_map(|line| line.split("//").next().unwrap().chars().chain([' '])) {
        if c.is_alphanumeric() || c == '_' { spaced.push(c) } else { spaced.extend([' ', c, ' ']) }
    }
    spaced.replace(":  :", "::").split_whitespace().map(String::from).collect()
}

/// Takes a path or a tree of them, such as `a::{b, c::d}`.
fn tree(rest: &mut &[String], mut prefix: Name, found: &mut BTreeSet<Name>) {
    let first = rest.split_off_first().unwrap();
    if first == "{" {
        while let Some(next) = rest.first().filter(|next| *next != "}") {
            match next.as_str() {
                "," => *rest = &rest[1..],
                "as" => *rest = &rest[2..],
                _ => tree(rest, prefix.clone(), found),
            }
        }
        return *rest = &rest[1..];
    }
    prefix.extend((first != "self").then(|| first.clone()));
    if rest.first().is_some_and(|next| next == "::") {
        *rest = &rest[1..];
        tree(rest, prefix, found);
    } else {
        found.insert(prefix);
    }
}

fn paths(text: &str) -> BTreeSet<Name> {
    let (tokens, mut found) = (tokens(text), BTreeSet::new());
    let mut rest = &tokens[..];
    while let [first, second, ..] = rest {
        if first == "pub" && second == "(" {
            rest = &rest[rest.iter().position(|it| it == ")").unwrap()..];
            continue;
        }
        match second == "::" && first.starts_with(char::is_alphabetic) {
            true => tree(&mut rest, Name::new(), &mut found),
            false => rest = &rest[1..],
        }
    }
    found
}

fn read(folder: &Path, module: &[String], named: &mut Graph) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let mut module = module.to_vec();
        module.extend((!["mod", "lib", "main"].contains(&stem)).then(|| stem.into()));
        if path.is_dir() {
            read(&path, &module, named);
        } else {
            named.insert(module, paths(&fs::read_to_string(path).unwrap()));
        }
    }
}

/// The files that a path leads to: each that passes its item on, and the one that defines it.
fn resolve(named: &Graph, from: &Name, path: &[String], files: &mut BTreeSet<Name>) {
    let mut module = from.clone();
    for (index, part) in path.iter().enumerate() {
        let child = [&module[..], std::slice::from_ref(part)].concat();
        match part.as_str() {
            "crate" => module.clear(),
            "super" => _ = module.pop(),
            _ if named.contains_key(&child) => module = child,
            // It starts in another crate, or at a name that the file has imported.
            _ if index == 0 => return,
            _ => {
                // A macro in the root names its items as `$crate::Item`, which would lead here again.
                let is_own = |it: &Name| module.is_empty() && it[..] == ["crate", part];
                let imports =
                    named[&module].iter().filter(|it| it.last() == Some(part) && !is_own(it));
                if files.insert(module.clone()) || module.is_empty() {
                    imports.for_each(|import| resolve(named, &module, import, files));
                }
                return;
            }
        }
    }
    files.insert(module);
}

/// The root is left out: it only gives items their public paths.
fn imports(named: &Graph) -> Graph {
    let of = |(file, paths): (&Name, &BTreeSet<Name>)| {
        let each = paths.iter().flat_map(|path| {
            let mut files = BTreeSet::new();
            resolve(named, file, path, &mut files);
            files
        });
        (file.clone(), each.filter(|other| !other.is_empty() && other != file).collect())
    };
    named.iter().filter(|(file, _)| !file.is_empty()).map(of).collect()
}

fn faults(graph: &Graph, layers: &[&str]) -> Vec<String> {
    let layer = |file: &Name| layers.iter().position(|layer| *layer == file[0]);
    let transport = |file: &Name| {
        let folder = file.get(1).filter(|_| file[0] == "transport")?;
        TRANSPORTS.iter().position(|transport| transport == folder)
    };
    let mut faults = Vec::new();
    for (file, imports) in graph {
        for other in imports {
            let (mut reached, mut next) = (BTreeSet::new(), vec![other]);
            while let Some(it) = next.pop() {
                next.extend(graph[it].iter().filter(|further| reached.insert(*further)));
            }
            let why = match transport(file).zip(transport(other)) {
                _ if layer(other) > layer(file) => "in a later layer",
                Some((own, theirs)) if own != theirs => "in another transport",
                // The public `Memory` gives out a `Coherent`, which implements it.
                _ if file[0] == "memory" && other[0] == "memory" => continue,
                _ if reached.contains(file) => "which leads back to it",
                _ => continue,
            };
            faults.push(format!("{} uses {}, {why}", file.join("/"), other.join("/")));
        }
    }
    faults
}

#[test]
fn each_file_keeps_to_its_layer_and_none_imports_one_that_leads_back_to_it() {
    let flat = [
        "../core/c",
        "../core/patterns",
        "../os-bare",
        "../os-bare/c",
        "../layout",
        "bench",
        "c",
        "check",
        "cli",
        "python",
        "ofi",
        "share",
        "topics",
    ];
    let layered = [(".", &LAYERS[..]), ("../core", &CORE_LAYERS)];
    let mut found = Vec::new();
    for (folder, layers) in layered.into_iter().chain(flat.map(|it| (it, &[][..]))) {
        let mut named = Graph::new();
        read(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join("src"), &[], &mut named);
        let graph = imports(&named);
        let count: usize = graph.values().map(BTreeSet::len).sum();
        // A flat crate may have few imports.
        let least = if layers.is_empty() { 0 } else { 2 * graph.len() };
        assert!(count > least, "only {count} imports were found in {folder}");
        found.extend(faults(&graph, layers).iter().map(|fault| format!("{folder}: {fault}")));
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn the_check_sees_through_the_root_and_through_parents() {
    let files = [
        ("", "pub use api::{one::Thing, two::Other}; $crate::Other"),
        ("api", "pub use one::Thing;"),
        ("api/one", "use crate::{Other as _};"),
        ("api/two", "fn f() -> super::Thing {}"),
        ("sys", "use crate::api::one::{self};"),
        ("transport", ""),
        ("transport/local", "use super::window::Windows; // crate::Thing"),
        ("transport/window", ""),
    ];
    let name = |file: &str| file.split_terminator('/').map(String::from).collect();
    let expected = [
        "api uses api/one, which leads back to it",
        "api/one uses api/two, which leads back to it",
        "api/two uses api, which leads back to it",
        "api/two uses api/one, which leads back to it",
        "sys uses api/one, in a later layer",
        "transport/local uses transport/window, in another transport",
    ];
    assert_eq!(
        faults(&imports(&files.map(|(file, text)| (name(file), paths(text))).into()), &LAYERS),
        expected
    );
}
