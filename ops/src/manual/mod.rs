//! Tests that check the manual and the help against the real parsers.

mod commands;
mod links;
mod settings;

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use walkdir::WalkDir;

struct Page {
    path: PathBuf,
    text: String,
}

fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

fn pages() -> Vec<Page> {
    let docs = WalkDir::new(repository().join("docs")).into_iter().flatten();
    let paths = docs.map(|entry| entry.into_path()).chain([repository().join("README.md")]);
    paths.filter(|path| path.extension().is_some_and(|it| it == "md")).map(Page::read).collect()
}

impl Page {
    fn read(path: PathBuf) -> Self {
        Self { text: fs::read_to_string(&path).unwrap(), path }
    }

    fn events(&self) -> Vec<Event<'_>> {
        Parser::new_ext(&self.text, Options::ENABLE_TABLES).collect()
    }

    fn inline_code(&self) -> Vec<String> {
        let code =
            |event| if let Event::Code(code) = event { Some(code.to_string()) } else { None };
        self.events().into_iter().filter_map(code).collect()
    }

    fn blocks(&self, language: &str) -> Vec<String> {
        let start = Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language.into())));
        let text =
            |event: &Event| if let Event::Text(it) = event { Some(it.to_string()) } else { None };
        let events = self.events();
        let blocks = events.split(|event| *event == start).skip(1);
        blocks.map(|rest| rest.iter().map_while(text).collect()).collect()
    }
}

/// Reports all the faults at once, so that one run shows everything to fix.
#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults: Vec<_> = faults.into_iter().collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
