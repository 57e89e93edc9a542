//! Sessions: the registry of all sessions, each session's two actors, and the launching of agents.
//!
//! The rest of the daemon uses this crate through [`Sessions`].

pub mod accounts;
pub mod activity;
mod admission;
pub mod catalog;
pub mod changes;
mod compactor;
mod conflicts;
pub mod events;
pub mod journal;
pub mod launch;
pub mod ledger;
pub mod merging;
pub mod operations;
pub mod registry;
pub mod session;
pub mod shell;
pub mod store;
pub mod table;
mod todays_total;
pub mod undo;

use std::rc::Rc;

use canopy_common::clock::Clock;
use canopy_common::exit::ExitSignal;
use canopy_supervisor::{ChildSpec, Handle};

use crate::activity::ActivityLog;
use crate::admission::Admissions;
use crate::catalog::Catalog;
use crate::launch::Planner;
use crate::ledger::Ledger;
use crate::merging::Merges;
use crate::operations::Operations;
use crate::registry::Registry;
use crate::session::Dependencies;
use crate::store::Store;
use crate::table::Table;

/// The handles of this crate's actors. Clones share all state.
#[derive(Clone)]
pub struct Sessions {
    pub registry: Registry,
    pub planner: Rc<Planner>,
    pub activity: ActivityLog,
    pub catalog: Rc<Catalog>,
    pub operations: Rc<Operations>,
    pub merges: Rc<Merges>,
    pub ledger: Rc<Ledger>,
}

impl Sessions {
    /// Returns the handles, and the actors' specs in the order in which the actors must start.
    pub fn new(planner: Planner, clock: Rc<Clock>, exit: ExitSignal) -> (Self, Vec<ChildSpec>) {
        let config = planner.config.clone();
        let planner = Rc::new(planner);
        let store = Store::new(config.home.clone());
        let (table_writer, table) = Table::new(config.clone(), clock.clone());
        let (activity, activity_writer) = ActivityLog::new(config.home.clone(), table.clone());
        let ledger = Rc::new(Ledger::new(config.home.clone(), table.clone(), clock.clone()));
        let registry =
            Registry::new(table.clone(), store.clone(), activity.clone(), ledger.clone());
        let catalog = Rc::new(Catalog::new(config.clone(), registry.clone()));
        let operations =
            Rc::new(Operations::new(planner.clone(), registry.clone(), activity.clone()));
        let merges = Rc::new(Merges::new(planner.clone(), registry.clone()));

        let compactor = Handle::new();
        let deps = Dependencies {
            config: config.clone(),
            clock,
            exit,
            planner: planner.clone(),
            store,
            registry: Box::new(registry.clone()),
            request_sealing: Box::new({
                let compactor = compactor.clone();
                move |key| compactor.tell(compactor::Grown(key))
            }),
        };
        let [registry_actor, branches] =
            registry::specs(&registry, table_writer, deps, compactor.clone());
        let admissions = Admissions {
            config: config.clone(),
            registry: registry.clone(),
            ledger: ledger.clone(),
        };
        let actors = vec![
            registry_actor,
            activity_writer,
            branches,
            admissions.spec().critical().into(),
            todays_total::spec(config.clone(), registry.clone(), ledger.clone()).into(),
            compactor::spec(config, table).handle(&compactor).into(),
            operations::spec(&operations).into(),
            merges.spec().into(),
            conflicts::spec(planner.clone(), registry.clone()).into(),
            accounts::spec(&planner.limits).into(),
            catalog.spec().into(),
        ];
        (Self { registry, planner, activity, catalog, operations, merges, ledger }, actors)
    }
}
