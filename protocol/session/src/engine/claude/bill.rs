//! Counts what one Claude process spends, and knows how much of its allowance is left.
//!
//! Claude reports cost only with a turn's result. That would miss a long turn while it runs, a turn whose process is
//! killed, and a title or recap after the last turn. So canopy also asks Claude for its running total, counts each
//! increase at once, and subtracts what it has counted from the next result.

use canopy_wire::money::{Micros, to_micros};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Claude, SYNTHETIC_MODEL, control, text};
use crate::engine::{Signal, Spending};
use crate::launch::Launch;

/// The id of canopy's request for the running total.
pub(super) const TOTAL: &str = "canopy-cost";
/// How far canopy's sum of rounded amounts may be from Claude's own.
const ROUNDING: Micros = 50;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Bill {
    asks_for_totals: bool,
    is_asking: bool,
    /// Whether the account has a subscription. Claude may then fetch the plan's limits each time it is asked for the
    /// total, so canopy does not ask after every tool call.
    has_subscription: bool,
    allowance: Option<Micros>,
    /// How much of the allowance Claude counts as used.
    used: Micros,
    /// Claude's last running total. After a resume it includes earlier processes, so only its growth counts.
    total: Option<Micros>,
    /// The cost that has been counted from running totals since the last result.
    counted_ahead: Micros,
    /// How many replies the model has given since the last report, and the id of the latest.
    unreported: (u64, String),
}

impl Bill {
    pub fn new(launch: &Launch) -> Self {
        Self {
            asks_for_totals: launch.asks_for_cost,
            allowance: launch.allowance,
            total: (!launch.resume).then_some(0),
            ..Self::default()
        }
    }

    pub fn allowance_left(&self) -> Option<Micros> {
        let left = self.allowance?.saturating_sub(self.used);
        Some(if self.used > 0 && left <= ROUNDING { 0 } else { left })
    }

    pub fn model_replied(&mut self, message: &Value) {
        if message["model"] != SYNTHETIC_MODEL && message["id"] != self.unreported.1 {
            self.unreported = (self.unreported.0 + 1, text(&message["id"]).into());
        }
    }

    /// Handles `/clear`, which sets Claude's total to zero, and so gives Claude the whole allowance again.
    pub fn cleared(&mut self) {
        self.total = Some(0);
        self.used = 0;
    }
}

impl Claude {
    pub(super) fn begin_bill(&mut self, account: &Value) {
        self.run.bill.has_subscription = account["subscriptionType"].is_string();
        if self.run.bill.total.is_none() {
            self.ask_for_total_in_turn();
        }
    }

    /// Asks for the running total during a turn.
    pub(super) fn ask_for_total_in_turn(&mut self) {
        if !self.run.bill.has_subscription {
            self.ask_for_total();
        }
    }

    pub(super) fn ask_for_total(&mut self) {
        let bill = &mut self.run.bill;
        if bill.asks_for_totals && !std::mem::replace(&mut bill.is_asking, true) {
            let request = json!({"subtype": "get_usage", "skip_behaviors": true});
            self.run.auto_replies.push(control::request(TOTAL, request));
        }
    }

    pub(super) fn total_reported(&mut self, answer: &Value, out: &mut Vec<Signal>) {
        let bill = &mut self.run.bill;
        bill.is_asking = false;
        let Some(total) = answer["session"]["total_cost_usd"].as_f64().map(to_micros) else {
            bill.asks_for_totals = false;
            return;
        };
        let more = total.saturating_sub(*bill.total.get_or_insert(total));
        bill.total = bill.total.max(Some(total));
        bill.counted_ahead = bill.counted_ahead.saturating_add(more);
        let was_working = bill.unreported.0 > 0;
        if more > 0 {
            self.count(Spending { micro_usd: more, ..Spending::default() }, out);
        }
        // Claude stops its background subagents when the allowance runs out, and writes no result that says so.
        if was_working && self.run.turn.is_none() && self.run.bill.allowance_left() == Some(0) {
            out.push(Signal::AllowanceUsedUp);
        }
    }

    /// Counts the part of a result's `spent` that has not been counted yet.
    pub(super) fn settle_bill(&mut self, spent: Spending, result: &Value, out: &mut Vec<Signal>) {
        let bill = &mut self.run.bill;
        let ahead = bill.counted_ahead.min(spent.micro_usd);
        bill.counted_ahead = 0;
        bill.total = result["total_cost_usd"].as_f64().map(to_micros).or(bill.total);
        self.count(Spending { micro_usd: spent.micro_usd - ahead, ..spent }, out);
    }

    /// Estimates the cost of the model's replies that Claude exited without reporting, at the average cost of its
    /// last reported replies.
    pub(super) fn estimate_unreported(&mut self, out: &mut Vec<Signal>) {
        let micro_usd = self.run.bill.unreported.0.saturating_mul(self.reply_cost);
        if self.run.bill.asks_for_totals && micro_usd > 0 {
            self.count(Spending { micro_usd, ..Spending::default() }, out);
        }
    }

    fn count(&mut self, spent: Spending, out: &mut Vec<Signal>) {
        let bill = &mut self.run.bill;
        let replies = std::mem::take(&mut bill.unreported.0);
        if let Some(each) = spent.micro_usd.checked_div(replies).filter(|each| *each > 0) {
            self.reply_cost = each;
        }
        bill.used = bill.used.saturating_add(spent.micro_usd);
        out.push(Signal::Spent(spent));
    }
}
