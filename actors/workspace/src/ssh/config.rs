//! Lists the hosts in the user's SSH config. The functions here block.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// Returns the hosts in the order that the config has them. Patterns name no single host, and are left out.
pub fn hosts(home: &Path) -> Vec<String> {
    let mut reader = Reader { home, read: HashSet::new(), hosts: Vec::new() };
    reader.read(&home.join(".ssh/config"));
    let mut seen = HashSet::new();
    reader.hosts.retain(|host| seen.insert(host.clone()));
    reader.hosts
}

struct Reader<'a> {
    home: &'a Path,
    read: HashSet<PathBuf>,
    hosts: Vec<String>,
}

impl Reader<'_> {
    fn read(&mut self, file: &Path) {
        let is_new = file.canonicalize().is_ok_and(|it| it.is_file() && self.read.insert(it));
        if !is_new {
            return;
        }
        let content = std::fs::read(file).unwrap_or_default();
        for line in String::from_utf8_lossy(&content).trim_start_matches('\u{feff}').lines() {
            let Some((keyword, rest)) = line.trim().split_once([' ', '\t', '=']) else { continue };
            let words = shlex::Shlex::new(rest.trim_start_matches([' ', '\t', '=']));
            if keyword.eq_ignore_ascii_case("host") {
                self.hosts.extend(words.filter(|name| !name.contains(['*', '?', '!'])));
            } else if keyword.eq_ignore_ascii_case("include") {
                words.for_each(|pattern| self.include(&pattern));
            }
        }
    }

    fn include(&mut self, pattern: &str) {
        let home = PathBuf::from(glob::Pattern::escape(&self.home.to_string_lossy()));
        let pattern = match pattern.strip_prefix("~/") {
            Some(rest) => home.join(rest),
            None => home.join(".ssh").join(pattern),
        };
        for file in glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten() {
            self.read(&file);
        }
    }
}
