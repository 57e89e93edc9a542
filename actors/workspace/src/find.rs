//! Finds a session's files by a fuzzy match on their paths.

use std::collections::HashSet;

use canopy_common::off_thread;
use canopy_wire::Refusal;

use crate::git::Git;
use crate::{Place, fields};

/// The script that lists files outside a git repository, where no ignore rules apply.
const WALK: &str = r"find . -maxdepth 12 \( -name '.?*' -o -name node_modules \) -type d -prune -o -type f -print0 | head -c 8000000";

pub async fn files(place: Place, query: String, limit: usize) -> Result<Vec<String>, Refusal> {
    let listing =
        ["ls-files", "-z", "-t", "--cached", "--others", "--deleted", "--exclude-standard"];
    let listed = match Git::for_metadata(&place).run(&listing).await {
        Ok(listed) if !listed.stdout.is_empty() => listed,
        _ => place.exec(["sh", "-c", WALK]).run().await?,
    };
    Ok(off_thread(move || best(&listed.stdout, &query, limit)).await)
}

/// Returns the `limit` best matches for `query`. Each path in `listing` has a two-byte prefix:
/// either git's status tag and a space, or `./`.
fn best(listing: &[u8], query: &str, limit: usize) -> Vec<String> {
    let paths = || fields(listing).filter_map(|it| str::from_utf8(it).ok()?.split_at_checked(2));
    let deleted: HashSet<_> = paths().filter(|(tag, _)| *tag == "R ").map(|it| it.1).collect();
    let query = query.trim().trim_start_matches("./").to_lowercase();
    let mut ranked: Vec<_> = paths()
        .filter(|(_, path)| !deleted.contains(path))
        .filter_map(|(_, path)| Some((rank(&path.to_lowercase(), &query)?, path.len(), path)))
        .collect();
    ranked.sort_unstable();
    ranked.dedup();
    ranked.into_iter().take(limit).map(|(.., path)| path.into()).collect()
}

/// Ranks how well `path` matches `query`. A lower rank is better, and `None` means no match.
fn rank(path: &str, query: &str) -> Option<usize> {
    let name = path.rsplit('/').next()?;
    let spells = |text: &str| {
        let mut letters = text.chars();
        query.chars().all(|wanted| letters.any(|letter| letter == wanted))
    };
    if !spells(path) {
        return None;
    }
    let fits = [name.starts_with(query), name.contains(query), path.contains(query), spells(name)];
    Some(fits.iter().take_while(|fits| !**fits).count())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_counts_for_more_than_a_folder() {
        let listing =
            b"H m/a/i/n\0H main/x.rs\0? domain.rs\0H src/Main.rs\0H main.c\0R main.c\0H y\0";
        let best = super::best(listing, "MAIN", 9);
        assert_eq!(best, ["src/Main.rs", "domain.rs", "main/x.rs", "m/a/i/n"]);
    }
}
