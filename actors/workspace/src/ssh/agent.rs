//! The scripts that start and end an agent on its host.

use super::Script;

/// Names one launch of an agent on a host, so that a later connection can find and end it.
pub struct AgentId {
    /// Identifies the session. The tag is the same for every launch of that session's agent.
    pub tag: String,
    /// The number of this launch. A later launch has a higher number.
    pub launch: u64,
}

impl Script {
    /// Starts a script that imports the login shell's environment and defines the shell function `locate`.
    pub fn logged_in() -> Self {
        Self::default().code(include_str!("login.sh"))
    }

    fn with_agent_functions(self, agent: &AgentId) -> Self {
        self.code(include_str!("agent.sh")).code(&format!("tag={}", agent.tag))
    }

    pub fn end_agents(self, agent: &AgentId) -> Self {
        self.with_agent_functions(agent).code(&format!("end_through {}", agent.launch))
    }

    /// Appends code that runs, as the agent, the program that the shell function `locate` found.
    pub fn run_agent(self, agent: &AgentId, args: &[String]) -> Self {
        let script = self.with_agent_functions(agent).call("set --", args);
        script.code(&format!(r#"supervise {} "$program" "$@""#, agent.launch))
    }
}
