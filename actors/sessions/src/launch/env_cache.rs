//! Sessions' environments, which are kept only in this in-memory cache and in the sessions' holders.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use canopy_wire::environment::Environment;
use canopy_wire::json;
use canopy_wire::limits::RUNNING_SESSIONS;
use uuid::Uuid;

/// Beyond this many environments, the least recently used is dropped. A daemon restart likewise drops those
/// of all stopped sessions.
const CAPACITY: usize = 2 * RUNNING_SESSIONS;

/// An environment as JSON, which is far smaller than its map.
type Packed = Box<[u8]>;

/// Each session's environment, with the most recently used last.
#[derive(Clone, Default)]
pub struct EnvCache(Rc<RefCell<VecDeque<(Uuid, Packed)>>>);

impl EnvCache {
    pub fn has(&self, key: Uuid) -> bool {
        self.0.borrow().iter().any(|(known, _)| *known == key)
    }

    pub fn get(&self, key: Uuid) -> Option<Environment> {
        let env = self
            .0
            .borrow()
            .iter()
            .find(|(known, _)| *known == key)
            .and_then(|(_, env)| json::parse_own(env).ok());
        env.inspect(|env: &Environment| self.keep(key, env.clone()))
    }

    pub fn keep(&self, key: Uuid, env: Environment) {
        self.forget(key);
        let mut kept = self.0.borrow_mut();
        if kept.len() == CAPACITY {
            kept.pop_front();
        }
        kept.push_back((key, json::to_vec(&env).into()));
    }

    /// Stores `env` only if the session has none cached. Use this for the environment that a holder reports,
    /// because a client may have replaced it since.
    pub fn keep_unless_known(&self, key: Uuid, env: Environment) {
        if !self.has(key) {
            self.keep(key, env);
        }
    }

    pub fn set_mcp_servers(&self, key: Uuid, servers: &[serde_json::Value]) {
        if !servers.is_empty()
            && let Some(mut env) = self.get(key)
        {
            env.set_mcp_servers(servers.to_vec());
            self.keep(key, env);
        }
    }

    pub fn forget(&self, key: Uuid) {
        self.0.borrow_mut().retain(|(known, _)| *known != key);
    }
}
