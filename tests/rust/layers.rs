//! The rules of `docs/architecture.md` that the compiler does not enforce, checked on the source text.

use super::{files_in, project_file};
use crate::provider;

/// Each may import only those before it.
const LAYERS: [&str; 7] = ["domain", "rules", "cluster", "provider", "engine", "guard", "cli"];

struct Source {
    /// From `src`.
    path: String,
    /// Without comments and tests.
    code: String,
}

impl Source {
    fn new(path: &str, text: &str) -> Self {
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = product.lines().filter(|line| !line.trim_start().starts_with("//"));
        Self { path: path.to_owned(), code: Vec::from_iter(lines).join("\n") }
    }

    fn layer(&self) -> &str {
        self.path.split('/').next().unwrap()
    }

    /// The top-level modules that its paths lead to, whether they start with `crate` or climb with `super`.
    fn imports(&self) -> Vec<&str> {
        let depth = self.path.split('/').count() - usize::from(self.path.ends_with("/mod.rs"));
        let roots = ["crate::".to_owned(), "super::".repeat(depth)];
        let after_root = roots.iter().flat_map(|root| self.code.split(root).skip(1));
        after_root.flat_map(first_segments).collect()
    }

    fn imports_against_the_layers(&self) -> Vec<&str> {
        let allowed = &LAYERS[..=LAYERS.iter().position(|layer| *layer == self.layer()).unwrap()];
        self.imports().into_iter().filter(|module| !allowed.contains(module)).collect()
    }
}

/// The start of a path, or of each path in a group like `{a::b, c::{d, e}}`.
fn first_segments(path: &str) -> Vec<&str> {
    let first = |path| {
        str::split(str::trim_start(path), |it: char| !it.is_alphanumeric() && it != '_' && it != '*').next()
    };
    let Some(group) = path.strip_prefix('{') else { return Vec::from_iter(first(path)) };
    let (mut starts, mut depth) = (vec![0], 0);
    for (at, character) in group.char_indices() {
        match (character, depth) {
            ('}', 0) => break,
            ('}', _) => depth -= 1,
            ('{', _) => depth += 1,
            (',', 0) => starts.push(at + 1),
            _ => {}
        }
    }
    starts.into_iter().filter_map(|at| first(&group[at..])).filter(|name| !name.is_empty()).collect()
}

fn product() -> Vec<Source> {
    let root = project_file("src");
    let read = |(path, text): (std::path::PathBuf, String)| {
        Source::new(path.strip_prefix(&root).unwrap().to_str().unwrap(), &text)
    };
    let mut sources = Vec::from_iter(files_in(root.clone()).into_iter().map(read));
    sources.retain(|it| !it.path.contains("/tests") && !["lib.rs", "main.rs"].contains(&&*it.path));
    assert!(sources.len() > 100);
    sources
}

/// Fails if a file that `is_covered` has one of the `words`.
fn forbid(is_covered: impl Fn(&Source) -> bool, words: &[&str], why: &str) {
    for source in product().iter().filter(|source| is_covered(source)) {
        for word in words {
            assert!(!source.code.contains(word), "src/{} has `{word}`, but {why}", source.path);
        }
    }
}

#[test]
fn each_layer_imports_only_those_before_it() {
    for source in product() {
        assert!(LAYERS.contains(&source.layer()), "src/{} is in no layer", source.path);
        assert_eq!(source.imports_against_the_layers(), [""; 0], "in src/{}", source.path);
    }
}

#[test]
fn an_import_against_the_layers_is_found_in_every_spelling() {
    for (path, text) in [
        ("rules/a.rs", "use crate::engine::Engine;"),
        ("rules/a.rs", "use crate::{\n    domain::{cli, B},\n    engine,\n};"),
        ("rules/a.rs", "fn f() { crate::engine::g() }"),
        ("rules/mod.rs", "use super::engine;"),
        ("rules/plan/mod.rs", "use super::super::{engine::A, rules::B};"),
    ] {
        assert_eq!(Source::new(path, text).imports_against_the_layers(), ["engine"], "{text}");
    }
}

#[test]
fn the_rules_are_pure() {
    let words = ["async ", "tokio", "Clock", "::now()", "fastrand", "std::fs", "tracing", "Mutex"];
    forbid(|source| source.layer() == "rules", &words, "rules do no I/O, and are told the time");
}

#[test]
fn the_engine_knows_no_flag_terminal_or_environment() {
    let words = ["clap", "env::", "stdin", "stdout", "io::stderr", "stderr()", "println!", "std::fs"];
    forbid(|it| ["domain", "rules", "engine"].contains(&it.layer()), &words, "those belong to cli");
    forbid(|it| it.layer() == "provider", &["env::"], "providers are given their variables");
}

#[test]
fn only_the_executor_asks_a_provider_to_delete() {
    forbid(
        |it| it.path != "engine/executor.rs",
        &[".request_delete(", "::request_delete"],
        "that skips its checks",
    );
}

#[test]
fn no_test_of_a_kind_can_miss_a_new_one() {
    let words = ["== Kind::", "!= Kind::", "kind, Kind::"];
    forbid(
        |_| true,
        &words,
        "a new kind would silently take the other branch; match on all, or ask KindInfo",
    );
}

#[test]
fn only_a_provider_names_itself_and_its_controllers() {
    let mut names = Vec::new();
    for profile in provider::PROFILES {
        let needed = profile.workloads.iter().chain(profile.cluster_roles);
        names.extend(needed.map(|needed| needed.name.to_owned()));
        names.extend(profile.balancer_annotations.iter().map(|(key, _)| (*key).to_owned()));
        names.push(format!("\"{}\"", profile.name));
    }
    // The prices are in one table, so that they have one date. A provider need not be in it.
    let is_core = |source: &Source| {
        source.layer() != "provider"
            || source.path.matches('/').count() == 1 && source.path != "provider/prices.rs"
    };
    forbid(
        is_core,
        &Vec::from_iter(names.iter().map(String::as_str)),
        "the core should ask the provider's Profile",
    );
}
