//! The registry alone with its sessions' actors, on a paused clock. No agent is launched.

use std::time::Duration;

use canopy_common::clock::Clock;
use canopy_common::executable::Executable;
use canopy_common::exit::ExitSignal;
use canopy_common::failpoint;
use canopy_common::testing::{config, on_paused_clock};
use canopy_config::home::Home;
use canopy_session::fold::DecisionRecord;
use canopy_shim::journal::Writer;
use canopy_supervisor::{Strategy, Supervisor};
use canopy_wire::json;
use canopy_wire::stop::StopCause;
use serde_json::json;
use tokio::time::sleep;

use super::*;
use crate::Sessions;
use crate::accounts::Limits;
use crate::launch::Planner;

/// Stores a stopped session as an earlier daemon would have left it, still marked as open.
fn store_session(home: &Home, title: &str) -> Uuid {
    let key = Uuid::new_v4();
    let account = canopy_wire::environment::Account::default();
    let open = json!({"decision": "open", "format": 1, "key": key, "cwd": "/", "agent": "none", "protocol": "acp",
        "args": [], "title": title, "conversation": title, "choices": {}, "account": account});
    Store::new(home.clone()).create(key, &json::to_vec(&open)).unwrap();
    let stop = DecisionRecord::from(Decision::Stop { reason: StopCause::User.reason().into() });
    let lock = Writer::lock(&home.session(key)).unwrap().unwrap();
    Writer::recover(&home.session(key), lock).unwrap().commit(&stop.payload()).unwrap();
    key
}

fn with_registry(test: impl AsyncFnOnce(&Registry, &Home)) {
    let (_folder, config) = config("");
    on_paused_clock(async {
        let clock = Rc::new(Clock::simulated());
        let executable = Executable::current(&config.home, "canopy".into(), b"").unwrap();
        let limits = Limits::new(config.clone(), clock.clone());
        let planner = Planner::new(config.clone(), executable.into(), limits.into(), false, b"");
        let (sessions, actors) = Sessions::new(planner, clock, ExitSignal::default());
        let root = actors.into_iter().fold(Supervisor::new(Strategy::OneForOne), Supervisor::child);
        for child in root
            .snapshot()
            .children
            .iter()
            .filter(|it| !["registry", "sessions"].contains(&&*it.name))
        {
            root.stop_child(&child.name).await;
        }
        root.run("test", test(&sessions.registry, &config.home)).await.unwrap();
    });
}

async fn settle() {
    sleep(Duration::from_secs(1)).await;
}

/// One test has every step, because the failpoint is shared by all the tests of a process.
#[test]
fn a_stopped_session_has_actors_only_while_it_is_leased_whatever_becomes_of_the_registry() {
    with_registry(async |registry, home| {
        registry.loaded().await;
        let key = store_session(home, "docs");
        assert_eq!(registry.lease(Uuid::nil()).await.err().unwrap().code, ErrorCode::NoSuchSession);
        assert_eq!(registry.find("docs").await.unwrap().key, key);
        assert!(registry.get(key).is_none());

        let lease = registry.lease(key).await.unwrap();
        failpoint::arm("registry".into(), 1);
        Registrar::changed(registry, key);
        settle().await;
        lease.propose(Decision::Rename { title: "manual".into() }, None).await.unwrap();
        let row = registry.find("manual").await.unwrap();
        assert_eq!(
            registry.prune(key, row.last_active_ms).await.unwrap_err().code,
            ErrorCode::Busy
        );

        drop(lease);
        settle().await;
        assert!(registry.get(key).is_none());
        assert_eq!(registry.find("manual").await.unwrap().key, key);
        registry.prune(key, row.last_active_ms).await.unwrap();
        assert_eq!(registry.all_rows().await.unwrap(), []);
        assert!(!home.session(key).exists());
    });
}
