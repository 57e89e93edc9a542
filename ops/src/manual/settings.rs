use std::collections::{BTreeMap, BTreeSet};

use canopy_config::settings::Settings;

use super::{Page, assert_none, pages, repository};

/// The keys that a table takes, read from the parser's error for an unknown key.
fn keys_of(table: &str) -> BTreeSet<String> {
    let header = if table.is_empty() { String::new() } else { format!("[{table}]\n") };
    let refusal = toml::from_str::<Settings>(&format!("{header}no_such_key = 0")).err();
    let listed = refusal.as_ref().and_then(|it| it.message().strip_prefix("unknown field"));
    listed.unwrap_or_default().split('`').skip(3).step_by(2).map(String::from).collect()
}

/// Each table of the page, with the cells of its keys' rows. `NAME` is made a valid name.
fn documented() -> BTreeMap<String, Vec<(String, String)>> {
    let page = Page::read(repository().join("docs/settings.md"));
    let (mut tables, mut table) = (BTreeMap::<_, Vec<_>>::new(), String::new());
    for row in page.text.lines().skip_while(|line| !line.starts_with("## ")) {
        let cells: Vec<_> = row.split('|').skip(1).collect();
        let Some((first, _)) = cells.split_first() else { continue };
        if let Some(named) = first.trim().strip_prefix("`[") {
            table = named.split(']').next().unwrap().to_lowercase();
        }
        // The last cell is empty, and before it are the meaning, the default and the keys.
        let [.., keys, defaults, _, _] = cells[..] else { continue };
        let mut defaults = defaults.trim().split(", ");
        for key in keys.split('`').skip(1).step_by(2).filter(|key| !key.starts_with('[')) {
            let default = defaults.next().unwrap_or_default();
            // An ellipsis marks a key of the table that the row above describes.
            let table = if keys.contains('…') { format!("{table}.ntfy") } else { table.clone() };
            tables.entry(table).or_default().push((key.into(), default.into()));
        }
    }
    tables
}

#[test]
fn every_config_in_the_manual_is_valid() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_none(pages().iter().flat_map(|page| page.blocks("toml")).filter_map(|config| {
        std::fs::write(&file, &config).unwrap();
        Settings::load(file.path()).err().map(|error| format!("{config}{error}"))
    }));
}

#[test]
fn the_settings_page_has_exactly_the_keys_that_there_are() {
    let documented = documented();
    let tables = documented.keys().filter_map(|table| table.split('.').next());
    assert_eq!(tables.map(String::from).collect::<BTreeSet<_>>(), keys_of(""));
    assert_none(documented.iter().flat_map(|(table, rows)| {
        let mut real = keys_of(table);
        // The manual names this key in the row above the table's own keys.
        real.retain(|key| (table.as_str(), key.as_str()) != ("notify.ntfy", "url"));
        let listed = rows.iter().map(|(key, _)| key.clone()).collect();
        real.symmetric_difference(&listed).map(|key| format!("{table}.{key}")).collect::<Vec<_>>()
    }));
}

#[test]
fn a_documented_default_changes_nothing() {
    let parse = |text: &str| toml::from_str::<Settings>(text);
    // A table that needs other keys has no default of its own.
    let plain =
        |table: &str| parse(&format!("[{table}]")).is_ok_and(|it| it == Settings::default());
    let mut checked = 0;
    for (table, rows) in documented().iter().filter(|(table, _)| plain(table)) {
        for (key, default) in rows.iter().filter(|(_, default)| default.ends_with('`')) {
            let config = format!("[{table}]\n{key} = {}", default.trim_matches('`'));
            let Ok(settings) = parse(&config) else { continue };
            assert_eq!(settings, Settings::default(), "{config}");
            checked += 1;
        }
    }
    assert!(checked >= 20, "only {checked} were found");
}
