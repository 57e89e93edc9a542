//! Opens a pull request with GitHub's `gh`, and reads the state of its checks.

use canopy_wire::changes::{FailedCheck, PullRequest};
use canopy_wire::{Refusal, json};
use serde::Deserialize;

use super::{Source, cannot_merge};
use crate::exec::Output;

/// What `gh pr view --json` prints.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Viewed {
    url: String,
    /// `OPEN`, `MERGED` or `CLOSED`.
    state: String,
    status_check_rollup: Option<Vec<Check>>,
}

/// A GitHub check run or commit status. The two kinds have different names for the same fields.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Check {
    #[serde(alias = "context")]
    name: String,
    #[serde(alias = "state")]
    conclusion: Option<String>,
    #[serde(alias = "targetUrl")]
    details_url: Option<String>,
}

impl Source<'_> {
    /// Pushes the branch, and opens a pull request for it unless one is open.
    pub async fn propose(&mut self, title: &str) -> Result<PullRequest, Refusal> {
        // Check `gh` first, so that nothing is pushed if it is missing or signed out.
        require_success("`gh auth status`", self.gh(&["auth", "status"]).await?)?;
        if !self.trusted {
            // A push to a local folder would run that repository's hooks, so it needs trust.
            self.git.set("GIT_ALLOW_PROTOCOL", "https:ssh");
        }
        let branch = format!("refs/heads/{0}:refs/heads/{0}", self.branch);
        let push = [
            "push",
            "--quiet",
            "--set-upstream",
            "--no-follow-tags",
            "--recurse-submodules=no",
            "--receive-pack=git-receive-pack",
            "origin",
            &branch,
        ];
        let pushed = self.run_locked(&push).await?;
        if !pushed.succeeded() && pushed.stderr.contains("' not allowed") {
            return Err(cannot_merge(
                "an untrusted repository is pushed only over HTTPS or SSH; run `canopy trust` in it, and merge again",
            ));
        }
        require_success("pushing to origin", pushed)?;
        if let Some((found, true)) = self.pull_request(&self.branch).await? {
            return Ok(found);
        }
        let range = format!("{}..HEAD", self.target().await?);
        let body = self.commit_subjects(&range).await?;
        let create =
            [("base", &*self.into), ("head", &self.branch), ("title", title), ("body", &body)];
        let [base, head, title, body] = create.map(|(flag, value)| format!("--{flag}={value}"));
        let created = require_success(
            "`gh pr create`",
            self.gh(&["pr", "create", &base, &head, &title, &body]).await?,
        )?;
        Ok(PullRequest {
            url: created.line().lines().last().unwrap_or_default().into(),
            ..PullRequest::default()
        })
    }

    /// Reads the pull request of a branch or a URL, and whether it is open. Returns `None` if `gh` finds none.
    pub async fn pull_request(&self, name: &str) -> Result<Option<(PullRequest, bool)>, Refusal> {
        let printed =
            self.gh(&["pr", "view", name, "--json", "url,state,statusCheckRollup"]).await?;
        let Ok(Viewed { url, state, status_check_rollup }) = json::parse(&printed.stdout) else {
            return Ok(None);
        };
        let mut found = PullRequest { url, ..PullRequest::default() };
        for Check { name, conclusion, details_url } in status_check_rollup.into_iter().flatten() {
            match conclusion.as_deref().unwrap_or_default() {
                "SUCCESS" | "NEUTRAL" | "SKIPPED" => found.passed += 1,
                "" | "PENDING" | "EXPECTED" => found.pending += 1,
                _ => found.failed.push(FailedCheck { name, url: details_url.unwrap_or_default() }),
            }
        }
        Ok(Some((found, state == "OPEN")))
    }

    async fn gh(&self, args: &[&str]) -> Result<Output, Refusal> {
        // `gh` runs git, which must keep to the same restrictions.
        let mut gh = self.git.exec_program(&[&["gh"], args].concat());
        gh.variables.push(("GH_PROMPT_DISABLED".into(), Some("1".into())));
        gh.run().await
    }
}

fn require_success(what: &str, output: Output) -> Result<Output, Refusal> {
    if output.succeeded() {
        Ok(output)
    } else {
        Err(cannot_merge(format!("{what} failed: {}", output.stderr)))
    }
}
