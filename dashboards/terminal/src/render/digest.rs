//! The digest and the schedules. `now` is in Unix seconds.

use canopy_wire::money;
use canopy_wire::verbs::{Digest, DigestOutcome, PastAnswer, ScheduleRow, SessionDigest};

use super::transcript::answered_by;
use super::{changes, cost};
use crate::text::{Line, Tone, count, short_key};
use crate::time;

pub fn digest(digest: &Digest, now: u64) -> Vec<Line> {
    let since = time::describe(digest.since as u64, now);
    let turns = digest.sessions.iter().map(|session| session.turns).sum();
    let heading = match digest.sessions.len() {
        0 => format!("Nothing has happened since {since}"),
        sessions => {
            format!("Since {since}: {} in {}", count(turns, "turn"), count(sessions, "session"))
        }
    };
    let mut lines = vec![Line::new(Tone::Strong, heading)];
    let spent = (digest.cost_usd > 0.0)
        .then(|| Line::new(Tone::Plain, money::format(digest.cost_usd) + " spent"));
    let costs = Line::dotted(spent.into_iter().chain(cost::today(digest.today)));
    if !costs.is_empty() {
        lines.push(costs.and(Tone::Dim, format!(" · {}", cost::ESTIMATE)));
    }
    for group in digest.sessions.chunk_by(|one, other| one.outcome == other.outcome) {
        let (tone, heading) = match group[0].outcome {
            DigestOutcome::Asking => (Tone::Warning, "Needs your answer"),
            DigestOutcome::Failed => (Tone::Bad, "Failed"),
            DigestOutcome::Working => (Tone::Good, "Working"),
            DigestOutcome::Waiting => (Tone::Strong, "Waiting"),
            DigestOutcome::Finished => (Tone::Strong, "Finished"),
        };
        lines.extend([Line::default(), Line::new(tone, heading)]);
        lines.extend(group.iter().flat_map(|it| session(it, now)));
    }
    if digest.more_sessions > 0 {
        let more = count(digest.more_sessions, "more session");
        let notice = format!("… and {more}, neither listed nor counted above");
        lines.extend([Line::default(), Line::new(Tone::Warning, notice)]);
    }
    if !digest.schedules.is_empty() {
        lines.extend([Line::default(), Line::new(Tone::Strong, "Schedules")]);
        lines.extend(digest.schedules.iter().map(|it| schedule(it, now).indented(2)));
    }
    lines
}

pub fn schedule(row: &ScheduleRow, now: u64) -> Line {
    let name = &row.name;
    let status = match row.next_at.map(|at| at as u64) {
        _ if row.parked => {
            Line::new(Tone::Bad, format!("is parked; `canopy revive {name}` starts it again"))
        }
        Some(due) if due < now => {
            Line::new(Tone::Warning, "is due, and waits for its last run to end")
        }
        Some(due) => Line::new(Tone::Dim, format!("is next due {}", time::describe(due, now))),
        None => Line::new(Tone::Dim, "is never due again"),
    };
    let problem = row.problem.as_ref().map_or(String::new(), |why| format!(" · {why}"));
    Line::new(Tone::Plain, format!("{name} ")).then(&status).and(Tone::Bad, problem)
}

fn session(session: &SessionDigest, now: u64) -> Vec<Line> {
    let SessionDigest { key, title, project, turns, failed_turns, .. } = session;
    let dim = |text: String| Line::new(Tone::Dim, text);
    let facts = [
        Some(dim(project.clone())),
        (*turns > 0).then(|| dim(count(*turns, "turn"))),
        (*failed_turns > 0 && *turns > 1)
            .then(|| Line::new(Tone::Bad, format!("{failed_turns} failed"))),
        Some(dim(session.cost_usd.map_or("cost not reported".into(), money::format))),
        session.changes.filter(|it| it.files > 0).map(changes::total),
        session
            .merged_into
            .as_ref()
            .map(|branch| Line::new(Tone::Good, format!("merged into {branch}"))),
    ];
    let name =
        Line::marked(Tone::Accent, format!("  {}  ", short_key(*key))).and(Tone::Plain, title);
    let heading = Line::dotted(std::iter::once(name).chain(facts.into_iter().flatten()));
    let earlier = (session.earlier_answers > 0)
        .then(|| dim(format!("… {}", count(session.earlier_answers, "earlier answer"))));
    let details = session.detail.iter().map(|it| Line::new(Tone::Plain, it)).chain(earlier);
    let details = details.chain(session.answers.iter().map(|it| answer(it, now)));
    [heading].into_iter().chain(details.map(|line| line.indented(12))).collect()
}

fn answer(PastAnswer { at, request, allowed, by }: &PastAnswer, now: u64) -> Line {
    let verb = match allowed {
        Some(true) => "Allowed",
        Some(false) => "Denied",
        None => "Answered",
    };
    let by = by
        .as_ref()
        .map(answered_by)
        .filter(|it| !it.is_empty())
        .unwrap_or(" (on this machine)".into());
    let when = time::describe(*at as u64, now);
    Line::new(Tone::Dim, format!("{verb}{by} {when}: "))
        .and(Tone::Plain, super::request::spelled(request))
}
