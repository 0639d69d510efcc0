//! Checks that the gateway's imports point one way, and that no files import each other.

mod graph;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use graph::{Graph, Import};

/// The modules that every other module may import.
const UTILITIES: &str = "clock json metrics traces";

/// Each top-level module, and what it may import besides [`UTILITIES`].
const LAYERS: &[(&str, &str)] = &[
    ("clock", ""),
    ("json", ""),
    ("metrics", ""),
    ("traces", "metrics"),
    ("confine", ""),
    ("documents", "confine"),
    ("egress", ""),
    ("transcript", ""),
    ("domain", "transcript"),
    ("shares", "domain"),
    ("store", "transcript domain shares"),
    ("cluster", "transcript domain store"),
    ("events", "transcript domain store cluster"),
    ("model", "transcript domain"),
    ("blobs", "transcript domain shares store documents"),
    (
        "workspace",
        "transcript domain shares store documents blobs",
    ),
    (
        "sandbox",
        "confine egress transcript domain shares store blobs workspace",
    ),
    (
        "tools",
        "confine egress transcript domain shares store model workspace sandbox",
    ),
    (
        "agent",
        "transcript domain shares store model workspace tools",
    ),
    ("auth", "transcript domain"),
    (
        "settings",
        "transcript domain shares store model workspace tools agent auth",
    ),
    ("run_log", "domain"),
    (
        "writer",
        "transcript domain shares store cluster settings run_log",
    ),
    (
        "jobs",
        "transcript domain shares store cluster settings writer",
    ),
    (
        "service",
        "transcript domain shares store blobs cluster events model workspace tools agent auth settings writer jobs",
    ),
    (
        "worker",
        "transcript domain shares store cluster model workspace tools agent auth settings writer jobs",
    ),
    (
        "channels",
        "transcript domain shares blobs settings service",
    ),
    (
        "api",
        "channels transcript domain shares blobs cluster events model workspace tools agent auth settings service",
    ),
    ("transfer", "transcript domain store documents blobs"),
    ("gateway", "*"),
    ("cli", "*"),
];

/// Paths outside the gateway that do I/O, which `domain` and `transcript` must not use.
const IO: &[&str] = &[
    "tokio",
    "sqlx",
    "reqwest",
    "std::fs",
    "std::net::TcpListener",
    "std::net::TcpStream",
    "std::net::ToSocketAddrs",
    "std::net::UdpSocket",
];

fn may_use_crate(module: &str, path: &str) -> bool {
    let is_under = |prefix: &str| format!("{path}::").starts_with(&format!("{prefix}::"));
    match module {
        "domain" | "transcript" if IO.iter().any(|io| is_under(io)) => false,
        "domain" | "auth" | "service" | "store" if is_under("claw_protocol::Scope") => true,
        // It reads JSON as JavaScript writes it, as in OpenClaw's files, and is no wire type.
        "transfer" if is_under("claw_protocol::from_json") => true,
        _ if is_under("sqlx") => module == "store",
        _ if is_under("async_nats") => module == "cluster",
        _ if is_under("claw_protocol") => module == "api" || module == "cli",
        _ => true,
    }
}

fn top_module(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap()
}

/// The imports that lie on a cycle of files.
fn cycles(graph: &Graph) -> Vec<String> {
    let reaches = |start: &str, goal: &str| {
        let mut seen = BTreeSet::from([start]);
        let mut pending = vec![start];
        while let Some(file) = pending.pop() {
            let imported = graph.imports_of(file).map(|import| import.to.as_str());
            pending.extend(imported.filter(|to| seen.insert(to)));
        }
        seen.contains(goal)
    };
    let on_cycle = |import: &&Import| reaches(&import.to, &import.from);
    graph
        .imports()
        .filter(on_cycle)
        .map(Import::to_string)
        .collect()
}

/// The modules that [`LAYERS`] lacks, and the imports that it does not allow.
fn layer_violations(graph: &Graph) -> Vec<String> {
    let layer = |module: &str| LAYERS.iter().find(|(name, _)| *name == module);
    let lists = |list: &str, module: &str| list.split(' ').any(|it| it == module || it == "*");
    let is_forbidden = |import: &&Import| {
        let (from, to) = (top_module(&import.from), top_module(&import.to));
        let is_utility = lists(UTILITIES, to) && !lists(UTILITIES, from);
        from != to && !is_utility && layer(from).is_some_and(|(_, allowed)| !lists(allowed, to))
    };
    let unknown = graph.top_modules.iter().filter(|it| layer(it).is_none());
    unknown
        .map(|module| format!("{module} is not in LAYERS"))
        .chain(graph.imports().filter(is_forbidden).map(Import::to_string))
        .collect()
}

fn crate_violations(graph: &Graph) -> Vec<String> {
    let uses = graph.external.iter();
    uses.filter(|(file, path)| !may_use_crate(top_module(file), path))
        .map(|(file, path)| format!("{file} uses {path}"))
        .collect()
}

fn assert_has_no(source: &str, check: fn(&Graph) -> Vec<String>) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("..")
        .join(source);
    let found = check(&Graph::read(&source));
    assert!(found.is_empty(), "\n{}\n", found.join("\n"));
}

#[test]
fn no_files_import_each_other() {
    assert_has_no("gateway/config/src", cycles);
    assert_has_no("gateway/documents/src", cycles);
    assert_has_no("gateway/protocol/src", cycles);
    assert_has_no("gateway/src", cycles);
}

#[test]
fn modules_import_only_from_lower_layers() {
    assert_has_no("gateway/src", layer_violations);
}

#[test]
fn outside_crates_stay_in_their_modules() {
    assert_has_no("gateway/src", crate_violations);
}

fn graph_of(files: &[(&str, &str)]) -> Graph {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    Graph::read(folder.path())
}

#[test]
fn a_cycle_is_found_however_its_last_import_is_written() {
    let with = |last: &str| {
        cycles(&graph_of(&[
            ("lib.rs", "mod store;"),
            ("store/mod.rs", "mod a; mod b; pub use a::*; pub use b::B;"),
            ("store/a.rs", "use super::B; pub struct A(B);"),
            ("store/b.rs", &format!("pub struct B; {last}")),
        ]))
    };
    for last in [
        "use super::A;",
        "use crate::store::{self, a::A as Renamed};",
        "use super::*; fn f(_: A) {}",
        "use super::a; fn f() { a::A::new(); }",
        "fn f() { use super::A; }",
        "fn f() { println!(\"{}\", (crate::store::A::NAME)); }",
        "macro_rules! m { () => { $crate::store::A }; }",
        "#[serde(with = \"super::A\")] struct C;",
        "mod inner { use super::super::A; }",
    ] {
        let cycle = ["store/a.rs -> store/b.rs: B", "store/b.rs -> store/a.rs: A"];
        assert_eq!(with(last), cycle, "{last}");
    }
    for harmless in [
        "use super::*;",
        "pub use super::A;",
        "#[cfg(test)] mod tests { use crate::store::A; }",
        "impl B { #[cfg(test)] fn f(_: super::A) {} }",
    ] {
        assert_eq!(with(harmless), [""; 0], "{harmless}");
    }
}

#[test]
fn a_parent_that_uses_a_child_which_imports_it_is_a_cycle() {
    let graph = graph_of(&[
        ("lib.rs", "mod store;"),
        ("store.rs", "mod a; pub struct S; fn f() { a::g() }"),
        ("store/a.rs", "pub fn g() -> super::S {}"),
    ]);
    let cycle = ["store.rs -> store/a.rs: g", "store/a.rs -> store.rs: S"];
    assert_eq!(cycles(&graph), cycle);
}

#[test]
fn upward_imports_unknown_modules_and_misplaced_crates_are_found() {
    let graph = graph_of(&[
        ("lib.rs", "mod clock; mod domain; mod extra; mod store;"),
        ("clock.rs", "pub fn now() {}"),
        ("extra.rs", "#[derive(sqlx::FromRow)] struct Row;"),
        (
            "store.rs",
            "use crate::{clock::now, domain::Id}; pub struct Store(sqlx::Pool);",
        ),
        (
            "domain.rs",
            "use {claw_protocol::{Frame, Scope}, std::fs}; pub struct Id(crate::store::Store);",
        ),
    ]);
    assert_eq!(
        layer_violations(&graph),
        ["extra is not in LAYERS", "domain.rs -> store.rs: Store"]
    );
    assert_eq!(
        crate_violations(&graph),
        [
            "domain.rs uses claw_protocol::Frame",
            "domain.rs uses std::fs",
            "extra.rs uses sqlx::FromRow",
        ]
    );
}
