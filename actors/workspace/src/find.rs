//! Finds a session's files by a fuzzy match on their paths.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use canopy_common::off_thread;
use canopy_wire::Refusal;

use crate::git::Git;
use crate::{Place, fields};

/// The script that lists files outside a git repository, where no ignore rules apply.
const WALK: &str = r"find . -maxdepth 12 \( -name '.?*' -o -name node_modules \) -type d -prune -o -type f -print0 | head -c 8000000";

/// A folder with fewer files than this is listed anew for every query, which is quick and shows a
/// new file at once.
const FILES_WORTH_KEEPING: usize = 2000;

/// A large folder's listing is cached for this many times as long as it took to make. Listing then
/// takes only a small share of the time while someone types a query.
const KEPT_FOR: u32 = 20;

/// The recent listings, by host and folder.
#[derive(Clone, Default)]
pub struct FileFinder(Rc<RefCell<HashMap<Address, Arc<Listing>>>>);

type Address = (Option<String>, PathBuf);

impl FileFinder {
    /// Returns the `limit` best matches for `query`.
    pub async fn find(
        &self,
        place: Place,
        query: String,
        limit: usize,
    ) -> Result<Vec<String>, Refusal> {
        let listing = self.listing(place).await?;
        Ok(off_thread(move || listing.best(&query, limit)).await)
    }

    async fn listing(&self, place: Place) -> Result<Arc<Listing>, Refusal> {
        let address = (place.host.as_ref().map(|host| host.name.clone()), place.folder.clone());
        if let Some(listing) = self.0.borrow().get(&address) {
            return Ok(listing.clone());
        }
        let began = Instant::now();
        let list =
            ["ls-files", "-z", "-t", "--cached", "--others", "--deleted", "--exclude-standard"];
        let listed = match Git::for_metadata(&place).run(&list).await {
            Ok(listed) if !listed.stdout.is_empty() => listed,
            _ => place.exec(["sh", "-c", WALK]).run().await?,
        };
        let listing = Arc::new(off_thread(move || Listing::parse(&listed.stdout)).await);
        if listing.0.len() < FILES_WORTH_KEEPING {
            return Ok(listing);
        }
        self.0.borrow_mut().insert(address.clone(), listing.clone());
        let listings = self.0.clone();
        let kept_for = began.elapsed() * KEPT_FOR;
        tokio::task::spawn_local(async move {
            tokio::time::sleep(kept_for).await;
            listings.borrow_mut().remove(&address);
        });
        Ok(listing)
    }
}

/// The paths of a folder's files, each followed by its lower-case form.
struct Listing(Vec<(Box<str>, Box<str>)>);

impl Listing {
    /// Each path in `output` has a prefix of two bytes: either git's status tag and a space, or `./`.
    fn parse(output: &[u8]) -> Self {
        let paths = || fields(output).filter_map(|it| str::from_utf8(it).ok()?.split_at_checked(2));
        let deleted: HashSet<_> = paths().filter(|(tag, _)| *tag == "R ").map(|it| it.1).collect();
        let mut present =
            Vec::from_iter(paths().map(|it| it.1).filter(|path| !deleted.contains(path)));
        // git lists a file that has a conflict once for each side.
        present.dedup();
        Self(present.into_iter().map(|path| (path.into(), path.to_lowercase().into())).collect())
    }

    fn best(&self, query: &str, limit: usize) -> Vec<String> {
        let query = query.trim().trim_start_matches("./").to_lowercase();
        let ranked = self
            .0
            .iter()
            .filter_map(|(path, lower)| Some((rank(lower, &query)?, path.len(), &**path)));
        let mut ranked = Vec::from_iter(ranked);
        if ranked.len() > limit {
            ranked.select_nth_unstable(limit);
            ranked.truncate(limit);
        }
        ranked.sort_unstable();
        ranked.into_iter().map(|(.., path)| path.into()).collect()
    }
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
        let best = super::Listing::parse(listing).best("MAIN", 9);
        assert_eq!(best, ["src/Main.rs", "domain.rs", "main/x.rs", "m/a/i/n"]);
    }
}
