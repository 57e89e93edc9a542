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
    /// An agent that a session can run. `modes` and `efforts` are empty if only the running agent knows them.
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
        /// The account to move to, or empty for the default account.
        #[serde(default)]
        account_id: String,
        /// A provider to move the session to, instead of an account.
        provider_id: Option<String>,
        /// The environment to use if the session's own lacks what the move needs.
        env: Option<Environment>,
    }

    ReadAccountUsage {}
    AccountUsages {
        accounts: Vec<AccountUsage>,
    }

    /// Makes a session that hit a usage limit continue by itself once the limit resets.
    ContinueAtReset {
        #[serde(flatten)]
        session: SessionRef,
        /// Cancels an earlier request to continue.
        #[serde(default)]
        cancel: bool,
    }
}
