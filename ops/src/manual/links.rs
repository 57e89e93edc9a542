use pulldown_cmark::{Event, Tag};

use super::{Page, assert_none, pages};

/// The anchors that GitHub makes for the page's headings.
fn anchors(page: &Page) -> Vec<String> {
    let headings = page.text.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    headings.map(anchor).collect()
}

fn leads_somewhere(page: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
    target.exists() && (anchor.is_empty() || anchors(&Page::read(target)).contains(&anchor.into()))
}

#[test]
fn every_link_within_the_project_leads_somewhere() {
    for page in pages() {
        assert_none(page.events().into_iter().filter_map(|event| match event {
            Event::Start(Tag::Link { dest_url: link, .. } | Tag::Image { dest_url: link, .. })
                if !link.contains("://") && !leads_somewhere(&page, &link) =>
            {
                Some(format!("{}: {link}", page.path.display()))
            }
            _ => None,
        }));
    }
}
