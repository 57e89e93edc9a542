//! Sessions as a table, and the daemon as a tree.

use std::path::Path;

use canopy_wire::event::{Activity, StopReason};
use canopy_wire::{Row, TreeNode, WaitCause, Waiting};

use super::{accounts, changes, cost, table};
use crate::text::{Line, Tone, ago, count, short_key};
use crate::time;

const FOLDER_COLUMNS: usize = 32;

/// A heading and a line for each row. `now` is in Unix seconds.
pub fn sessions(rows: &[Row], now: u64) -> Vec<Line> {
    let heading = ["KEY", "STATE", "ACTIVE", "COST", "FOLDER", "TITLE"];
    let cells = rows.iter().map(|row| {
        let (tone, state) = state(row);
        let active = match row.last_active_at {
            0 => "unknown".into(),
            then => ago(then, now),
        };
        let wait = wait_remark(row, now);
        let reason = row.reason.as_ref().filter(|_| row.state == Activity::Error);
        let work = row.changes.map(changes::total).into_iter().chain(changes::merge_remarks(row));
        let work = work.fold(Line::default(), |all, it| all.and(Tone::Dim, " · ").then(&it));
        [
            Line::new(
                Tone::Accent,
                address(row.machine.as_deref(), row.handle().parse().unwrap_or_default()),
            ),
            Line::new(tone, state)
                .and(Tone::Dim, if row.in_terminal { " in terminal" } else { "" }),
            Line::new(Tone::Dim, active),
            Line::new(Tone::Dim, cost::brief(row)),
            Line::new(Tone::Plain, place(row)),
            Line::new(Tone::Plain, &row.title)
                .and(Tone::Bad, reason.map_or(String::new(), |it| format!(" · {it}")))
                .and(Tone::Warning, wait.map_or(String::new(), |it| format!(" · {it}")))
                .and(Tone::Warning, if row.uncounted { " · uncounted" } else { "" })
                .then(&work)
                .and(
                    Tone::Dim,
                    row.matching_line.as_ref().map_or(String::new(), |it| format!(" · {it}")),
                ),
        ]
    });
    table(heading, cells)
}

/// Says what a session is waiting for, other than a person's answer.
pub fn wait_remark(row: &Row, now: u64) -> Option<String> {
    match (row.waiting, row.retry_at.filter(|_| row.continues_at_reset), row.next_prompt_at) {
        (Some(Waiting { cause: WaitCause::Budget, .. }), ..) => {
            Some("today's budget is used up".into())
        }
        (Some(Waiting { position, .. }), ..) => Some(format!("number {position} in line")),
        (None, Some(time), _) if time < now + 60 => Some("tries again soon".into()),
        (None, Some(time), _) => Some(format!("tries again {}", accounts::when(time, now))),
        (None, None, Some(time)) => Some(format!("next prompt {}", time::describe(time, now))),
        (None, None, None) => accounts::limit_remark(row, now),
    }
}

/// The name that commands accept for a session.
pub fn address(machine: Option<&str>, key: uuid::Uuid) -> String {
    machine.map_or_else(|| short_key(key), |machine| format!("{machine}:{}", short_key(key)))
}

/// Where a session works. A worktree is shown by its branch, which says more than its path.
pub fn place(row: &Row) -> String {
    match (&row.ssh_host, &row.worktree_branch) {
        (Some(host), _) => format!("{host}:{}", shortened(row.cwd.display().to_string())),
        (None, Some(branch)) => format!("{} ({branch})", row.project),
        (None, None) => folder(&row.cwd),
    }
}

/// Writes `path` with `~` if it is under the home folder.
pub fn from_home(path: &Path) -> String {
    let below_home = std::env::home_dir().and_then(|home| path.strip_prefix(home).ok());
    let path = below_home.map_or(path.into(), |rest| Path::new("~").join(rest));
    path.components().as_path().to_string_lossy().into_owned()
}

/// Shortens `path` to fit a column, by dropping its start if necessary.
pub fn folder(path: &Path) -> String {
    shortened(from_home(path))
}

fn shortened(text: String) -> String {
    match text.char_indices().nth_back(FOLDER_COLUMNS - 2) {
        Some((start, _)) if start > 1 => format!("…{}", &text[start..]),
        _ => text,
    }
}

/// The word for a session's state. The console's `stateOf` must give the same words.
pub fn state(row: &Row) -> (Tone, &'static str) {
    // A stopped session goes on showing how its last turn ended until someone has seen that.
    let state =
        if row.state == Activity::Closed && row.needs_you { Activity::Unread } else { row.state };
    let is_resting = matches!(state, Activity::Idle | Activity::Unread | Activity::Background);
    let tone = match state {
        _ if row.offline => return (Tone::Dim, "offline"),
        _ if row.parked => return (Tone::Bad, "parked"),
        _ if row.stalled => return (Tone::Warning, "stalled"),
        _ if row.waiting.is_some() => return (Tone::Strong, "waiting"),
        Activity::Working | Activity::Background if row.retrying => {
            return (Tone::Warning, "retrying");
        }
        _ if is_resting && row.retry_at.is_some() && row.continues_at_reset => {
            return (Tone::Warning, "retrying");
        }
        _ if is_resting && row.interrupted => return (Tone::Warning, "interrupted"),
        _ if is_resting && row.limit_resets_at.is_some() => return (Tone::Warning, "limited"),
        _ if is_resting && row.last_stop_reason.is_some_and(StopReason::is_failure) => {
            return (Tone::Bad, "failed");
        }
        Activity::Error => Tone::Bad,
        Activity::Asking => Tone::Warning,
        Activity::Working | Activity::Background => Tone::Good,
        Activity::Unread => Tone::Strong,
        Activity::Idle => Tone::Plain,
        Activity::Closed => return (Tone::Dim, "stopped"),
    };
    (tone, state.name())
}

pub fn tree(root: &TreeNode) -> Vec<Line> {
    let mut lines = Vec::new();
    branch(root, "", "", &mut lines);
    lines
}

/// Adds the lines of `node` and its descendants. `stem` is drawn before the node's name, and
/// `trunk` before each of its children's stems.
fn branch(node: &TreeNode, stem: &str, trunk: &str, lines: &mut Vec<Line>) {
    let tone = match node.state.as_str() {
        "running" => Tone::Good,
        "parked" => Tone::Bad,
        _ => Tone::Warning,
    };
    let mut line = Line::new(Tone::Dim, stem).and(Tone::Plain, &node.name);
    if !node.name.starts_with(&node.kind) {
        line.push(Tone::Dim, &format!(" ({})", node.kind));
    }
    line.push(tone, &format!("  {}", node.state));
    if node.restarts > 0 {
        line.push(Tone::Warning, &format!(" · {}", count(node.restarts as usize, "restart")));
    }
    if let Some(reason) = &node.reason {
        line.push(Tone::Dim, &format!(" · {reason}"));
    }
    lines.push(line.clipped());
    for (place, child) in node.children.iter().enumerate() {
        let (stem, below) = if place + 1 == node.children.len() {
            ("└─ ", "   ")
        } else {
            ("├─ ", "│  ")
        };
        branch(child, &format!("{trunk}{stem}"), &format!("{trunk}{below}"), lines);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::screen;

    #[test]
    fn columns_line_up_and_a_title_stays_on_its_line() {
        let idle = Row {
            title: "a\x1b]0;\nb".into(),
            cwd: "/日本語の".into(),
            last_active_at: 10,
            ..Row::default()
        };
        let reason = Some("no key".into());
        let parked = Row {
            state: Activity::Error,
            parked: true,
            cost_usd: Some(1.5),
            reason,
            title: "c".into(),
            cwd: "/".into(),
            ..idle.clone()
        };
        let expected = "\
KEY       STATE   ACTIVE  COST   FOLDER     TITLE
00000000  idle    2m ago  -      /日本語の  a␛]0;↵b
00000000  parked  2m ago  $1.50  /          c · no key
";
        assert_eq!(screen(&sessions(&[idle, parked], 150)), expected);
    }

    #[test]
    fn branches_join_up() {
        let node = |name: &str, children| TreeNode {
            name: name.into(),
            kind: name.into(),
            state: "running".into(),
            restarts: 0,
            reason: None,
            children,
        };
        let root = node(
            "root",
            vec![node("a", vec![node("b", vec![])]), TreeNode { restarts: 2, ..node("c", vec![]) }],
        );
        assert_eq!(
            screen(&tree(&root)),
            "root  running\n├─ a  running\n│  └─ b  running\n└─ c  running · 2 restarts\n"
        );
    }
}
