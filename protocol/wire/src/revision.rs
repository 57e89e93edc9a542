//! Keeps a request from a daemon that is too old to carry it out.
//!
//! A daemon ignores params that it does not know, so an old one would run a prompt for later at once. Each daemon
//! therefore reports its revision of the protocol, and whoever sends it a request checks the request against that.

use serde_json::Value;

use crate::verbs::{
    Cancel, ForkSession, OpenSession, RemoveSession, SendMessage, SessionDiff, Verb,
};
use crate::{ErrorCode, Refusal};

/// This build's revision. Raise it in each release that adds a verb, or a row to [`ADDED_PARAMS`]. A daemon that
/// reports no revision has revision 0.
pub const REVISION: u32 = 1;

/// The params that it would do harm to ignore, each with its verb and the revision that added it.
const ADDED_PARAMS: &[(&str, &str, u32)] = &[
    (OpenSession::NAME, "budgetUsd", 1),
    (OpenSession::NAME, "terminal", 1),
    (ForkSession::NAME, "files", 1),
    (SendMessage::NAME, "at", 1),
    (Cancel::NAME, "keepQueue", 1),
    (RemoveSession::NAME, "unlessBusy", 1),
    (SessionDiff::NAME, "turn", 1),
    (SessionDiff::NAME, "replyId", 1),
    (SessionDiff::NAME, "sinceLooked", 1),
    (SessionDiff::NAME, "paths", 1),
];

/// The daemon that a request is sent to.
#[derive(Clone, Copy)]
pub struct Recipient<'a> {
    pub revision: u32,
    /// The daemon's machine, if that is not the sender's own.
    pub machine: Option<&'a str>,
}

impl Recipient<'_> {
    /// Refuses a request that sets a param which this daemon would ignore.
    pub fn check(self, verb: &str, params: &Value) -> Result<(), Refusal> {
        let is_ignored = |&(of_verb, param, added_in): &(&str, &str, u32)| {
            self.revision < added_in && of_verb == verb && is_set(&params[param])
        };
        if ADDED_PARAMS.iter().any(is_ignored) {
            return Err(self.too_old(ErrorCode::Unsupported));
        }
        Ok(())
    }

    /// Adds the cause and the next step to an older daemon's refusal of a verb that it does not know.
    pub fn explain(self, refusal: Refusal) -> Refusal {
        if refusal.code == ErrorCode::UnknownVerb && self.revision < REVISION {
            self.too_old(refusal.code)
        } else {
            refusal
        }
    }

    fn too_old(self, code: ErrorCode) -> Refusal {
        code.because(match self.machine {
            None => "the daemon is older than this client, and cannot do that; `canopy daemon upgrade --now` replaces it without ending any turn".into(),
            Some(machine) => format!(
                "the daemon on {machine} is older than this one, and cannot do that; install this version there, and then `canopy daemon upgrade --now` there replaces it without ending any turn"
            ),
        })
    }
}

/// Whether a param has a value other than its default.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verbs::DiffScope;
    use crate::{TerminalSize, json};

    const OLD: Recipient = Recipient { revision: 0, machine: None };
    const CURRENT: Recipient = Recipient { revision: REVISION, machine: None };

    fn check_is_for_new_daemons<V: Verb + Default>(set_param: impl FnOnce(&mut V)) {
        let mut request = V::default();
        assert_eq!(OLD.check(V::NAME, &json::to_value(&request)), Ok(()));
        set_param(&mut request);
        let params = json::to_value(&request);
        assert_eq!(CURRENT.check(V::NAME, &params), Ok(()));
        assert_eq!(OLD.check(V::NAME, &params).unwrap_err().code, ErrorCode::Unsupported);
    }

    #[test]
    fn a_param_that_an_old_daemon_would_ignore_is_refused() {
        check_is_for_new_daemons::<OpenSession>(|it| it.budget_usd = Some(1.0));
        check_is_for_new_daemons::<OpenSession>(|it| it.terminal = Some(TerminalSize::default()));
        check_is_for_new_daemons::<ForkSession>(|it| it.files = true);
        check_is_for_new_daemons::<SendMessage>(|it| it.at = Some(1.0));
        check_is_for_new_daemons::<Cancel>(|it| it.keep_queue = true);
        check_is_for_new_daemons::<RemoveSession>(|it| it.unless_busy = true);
        for scope in [
            DiffScope { turn: Some(1), ..DiffScope::default() },
            DiffScope { reply_id: Some("r".into()), ..DiffScope::default() },
            DiffScope { since_looked: true, ..DiffScope::default() },
            DiffScope { paths: vec!["src".into()], ..DiffScope::default() },
        ] {
            check_is_for_new_daemons::<SessionDiff>(|it| it.scope = scope);
        }
    }

    #[test]
    fn an_unknown_verb_is_blamed_on_age_only_if_the_daemon_is_older() {
        let unknown = || ErrorCode::UnknownVerb.because("unknown verb");
        assert_eq!(CURRENT.explain(unknown()), unknown());
        let message = Recipient { machine: Some("mini"), ..OLD }.explain(unknown()).message;
        assert!(message.contains("on mini is older") && message.contains("daemon upgrade --now"));
    }
}
