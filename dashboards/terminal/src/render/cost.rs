//! Costs and budgets, in words.

use canopy_wire::{Row, Today, money};

use crate::text::{Line, Tone};

pub const ESTIMATE: &str = "the agents' estimate at API prices";

/// A session's cost, for a narrow column. A trailing `+` means that some turns reported no cost.
pub fn brief(row: &Row) -> String {
    let more = if row.cost_incomplete { "+" } else { "" };
    row.cost_usd.map_or("-".into(), |cost| money::format(cost) + more)
}

/// A session's cost and budget.
pub fn in_full(row: &Row) -> String {
    let mut text = match row.cost_usd {
        Some(_) => brief(row),
        None if row.in_terminal => "not reported; see /cost in Claude's interface".into(),
        None => "not reported".into(),
    };
    if let Some(budget) = row.budget_usd {
        text += &format!(" of {}", money::format(budget));
    }
    if row.uncounted {
        text += ", uncounted";
    }
    text
}

/// Today's total and budget, or `None` if there is neither.
pub fn today(Today { cost_usd, budget_usd }: Today) -> Option<Line> {
    let spent = money::format(cost_usd);
    match budget_usd {
        None if cost_usd == 0.0 => None,
        None => Some(Line::new(Tone::Dim, format!("{spent} today"))),
        Some(budget) => {
            let tone = if cost_usd >= 0.8 * budget { Tone::Warning } else { Tone::Dim };
            Some(Line::new(tone, format!("{spent} of {} today", money::format(budget))))
        }
    }
}
