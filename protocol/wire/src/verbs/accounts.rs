//! What a session can be opened with, and how much of each account is left.

use super::SessionRef;
use crate::AccountUsage;
use crate::environment::Environment;

shapes! {
    ListAgents {}
    Agents {
        agents: Vec<AgentRow>,
        default_id: String,
    }
    /// A list is empty where only the running agent knows it.
    AgentRow {
        id: String,
        modes: Vec<String>,
        efforts: Vec<String>,
    }

    ListAccounts {}
    Accounts {
        accounts: Vec<Named>,
        default_id: String,
    }
    ListProviders {}
    Providers {
        providers: Vec<Named>,
    }
    Named {
        id: String,
        name: String,
    }

    /// Launches the agent again on another account, with its conversation. A turn that is running
    /// finishes first, and the answer does not wait for that.
    SwitchAccount {
        #[serde(flatten)]
        session: SessionRef,
        /// Empty for the default one.
        #[serde(default)]
        account_id: String,
        /// Moves it to this provider instead.
        provider_id: Option<String>,
        /// Used if the session's own environment lacks what the move needs.
        env: Option<Environment>,
    }

    ReadAccountUsage {}
    AccountUsages {
        accounts: Vec<AccountUsage>,
    }

    /// Has a session that hit a limit go on by itself once that resets.
    ContinueAtReset {
        #[serde(flatten)]
        session: SessionRef,
        /// Takes that back.
        #[serde(default)]
        cancel: bool,
    }
}
