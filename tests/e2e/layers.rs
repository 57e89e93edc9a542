//! The crates and their modules form layers, with no cycle.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::path::Path;

use canopy_tests::harness::{files_under, read, repository};
use toml::{Table, Value};

fn manifest(folder: &str) -> Table {
    read(repository().join(folder).join("Cargo.toml")).parse().unwrap()
}

/// Of every kind, and for every platform.
fn dependencies(table: &Table) -> Vec<(String, Value)> {
    let within = |(key, value): (&String, &Value)| match value.as_table() {
        Some(listed) if key.ends_with("dependencies") => listed.clone().into_iter().collect(),
        Some(nested) => dependencies(nested),
        None => Vec::new(),
    };
    table.iter().flat_map(within).collect()
}

#[test]
fn the_holder_has_no_runtime_and_knows_no_json() {
    let names: Vec<_> = dependencies(&manifest("shim")).into_iter().map(|(name, _)| name).collect();
    assert!(
        !names.iter().any(|name| name.contains("tokio") || name.contains("serde")),
        "{names:?}"
    );
}

/// The top-level modules of a crate, each with the others that its source names.
fn imports(source: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let mut texts = BTreeMap::<String, String>::new();
    for file in files_under(source).iter().filter(|it| it.extension().is_some_and(|it| it == "rs"))
    {
        let top =
            Path::new(file.strip_prefix(source).unwrap().iter().next().unwrap()).with_extension("");
        let code =
            read(file).lines().filter(|line| !line.trim().starts_with("//")).collect::<String>();
        texts.entry(top.display().to_string()).or_default().push_str(&code);
    }
    let names = |text: &str, module: &str| {
        text.split("crate::").skip(1).any(|rest| {
            let listed = rest
                .strip_prefix('{')
                .and_then(|rest| rest.split_once('}'))
                .map_or(rest, |it| it.0);
            let mut paths =
                listed.split(',').take(if rest.starts_with('{') { usize::MAX } else { 1 });
            paths.any(|path| path.trim().split([':', ';']).next() == Some(module))
        })
    };
    let used_by = |(module, text): (&String, &String)| {
        (
            module.clone(),
            texts.keys().filter(|it| *it != module && names(text, it)).cloned().collect(),
        )
    };
    texts.iter().map(used_by).collect()
}

/// Cargo refuses a cycle between crates, and nothing but this refuses one between modules.
#[test]
fn no_top_level_module_is_in_an_import_cycle() {
    let crates =
        ["actors", "protocol"].iter().flat_map(|it| repository().join(it).read_dir().unwrap());
    let others = ["client", "dashboards/terminal", "ops", "shim", "supervisor"]
        .map(|it| repository().join(it));
    let mut imports_seen = 0;
    for folder in crates.map(|entry| entry.unwrap().path()).chain(others) {
        let mut modules = imports(&folder.join("src"));
        imports_seen += modules.values().map(BTreeSet::len).sum::<usize>();
        // Peeling off the modules that use no other leaves exactly those that lead into a cycle.
        while let Some(leaf) =
            modules.iter().find(|(_, used)| used.is_empty()).map(|it| it.0.clone())
        {
            modules.remove(&leaf);
            for used in modules.values_mut() {
                used.remove(&leaf);
            }
        }
        assert_eq!(modules, BTreeMap::new(), "{folder:?}");
    }
    assert!(imports_seen > 100, "only {imports_seen} imports were recognised");
}

#[test]
fn what_clients_are_built_from_does_not_depend_on_the_engines_or_the_daemon() {
    for folder in ["client", "dashboards/terminal", "shim"] {
        let names = dependencies(&manifest(folder)).into_iter().map(|(name, _)| name);
        let allowed = ["canopy-client", "canopy-config", "canopy-journal", "canopy-wire"];
        let others = Vec::from_iter(
            names.filter(|it| it.starts_with("canopy-") && !allowed.contains(&&**it)),
        );
        assert_eq!(others, [""; 0], "{folder}");
    }
}
