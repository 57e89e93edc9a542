//! The gauges of budgets, waiting prompts and schedules.

use canopy_common::metrics::series;
use canopy_session::fold::BudgetScope;
use canopy_wire::verbs::ScheduleRow;
use canopy_wire::{Row, WaitCause, millis_of};

use super::{Scraper, awake_time_since};

pub(super) async fn gauge(scraper: &Scraper) {
    let schedules = scraper.schedules.rows().await.unwrap_or_default();
    let today = scraper.registry.today();
    let rows = scraper.registry.open_rows();
    let sessions = Vec::from_iter(scraper.registry.resident().iter().filter_map(|it| it.session()));
    let time = scraper.clock.read();
    let age = |since| awake_time_since(time, since);

    series::COST_TODAY.only().gauge().set(today.cost_usd);
    series::DAILY_BUDGET.only().gauge().set(today.budget_usd.unwrap_or(0.0));
    series::UNCOUNTED.only().gauge().set(count(&rows, |row| row.uncounted));
    for (name, scope) in [("session", BudgetScope::Session), ("day", BudgetScope::Day)] {
        series::AT_BUDGET
            .of(name)
            .gauge()
            .set(count(&sessions, |it| it.asks_to_raise() == Some(scope)));
    }

    for name in ["place", "allowance", "budget", "time", "outage"] {
        series::WAITING.of(name).gauge().set(count(&rows, |row| wait_of(row) == Some(name)));
    }
    let in_line = sessions.iter().filter(|it| it.wait_cause().is_some());
    series::LONGEST_WAIT.only().gauge().set(age(in_line.map(|it| it.waiting_since()).min()));

    for name in ["ok", "failing", "parked"] {
        series::SCHEDULES.of(name).gauge().set(count(&schedules, |it| state_of(it) == name));
    }
    let first_due = schedules.iter().filter_map(|it| it.next_at.map(millis_of)).min();
    series::SCHEDULE_DELAY.only().gauge().set(age(first_due.filter(|due| *due < time.now)));
}

fn count<T>(items: &[T], fits: impl Fn(&T) -> bool) -> f64 {
    items.iter().filter(|it| fits(it)).count() as f64
}

fn wait_of(row: &Row) -> Option<&'static str> {
    match row.waiting.map(|waiting| waiting.cause) {
        Some(WaitCause::Place) => Some("place"),
        Some(WaitCause::Allowance) => Some("allowance"),
        Some(WaitCause::Budget) => Some("budget"),
        None if row.retrying || (row.retry_at.is_some() && row.continues_at_reset) => {
            Some("outage")
        }
        None => row.next_prompt_at.map(|_| "time"),
    }
}

fn state_of(schedule: &ScheduleRow) -> &'static str {
    match schedule.problem {
        _ if schedule.parked => "parked",
        Some(_) => "failing",
        None => "ok",
    }
}
