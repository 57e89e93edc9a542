//! The scripts that start, reach and end an agent on its host.

use std::time::Duration;

use super::Script;

/// Names one launch of an agent on a host, so that a later connection can find and end it.
pub struct AgentId {
    /// Identifies the session. The tag is the same for every launch of that session's agent.
    pub tag: String,
    /// The number of this launch. A later launch has a higher number.
    pub launch: u64,
}

impl AgentId {
    /// The last words of the command line of the shell that runs the agent.
    pub fn label(&self) -> String {
        format!("{} {}", self.tag, self.launch)
    }

    /// The last word of the command line of a shell that links to the agent.
    pub fn link_label(&self) -> String {
        format!("{}-link", self.tag)
    }
}

impl Script {
    /// Starts a script that imports the login shell's environment and defines the shell function `locate`.
    pub fn logged_in() -> Self {
        Self::default().code(include_str!("login.sh"))
    }

    fn with_agent_functions(self, agent: &AgentId) -> Self {
        let AgentId { tag, launch } = agent;
        self.code(&format!("tag={tag} launch={launch}")).code(include_str!("agent.sh"))
    }

    pub fn end_agents(self, agent: &AgentId) -> Self {
        self.with_agent_functions(agent).code(r#"end_through "$launch""#)
    }

    /// Appends code that runs, as the agent, the program that the shell function `locate` found. The agent is
    /// ended once it has had no link for `abandon_after`.
    pub fn run_agent(self, agent: &AgentId, abandon_after: Duration, args: &[String]) -> Self {
        let script =
            self.with_agent_functions(agent).code(include_str!("spool.sh")).call("set --", args);
        script.code(&format!(r#"supervise {} "$program" "$@""#, abandon_after.as_secs()))
    }

    /// A script that connects a holder to the running agent.
    pub fn link_to_agent(agent: &AgentId) -> Self {
        Self::default().with_agent_functions(agent).code(include_str!("link.sh"))
    }
}
