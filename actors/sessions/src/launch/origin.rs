//! Turns a request to open a session into the first record of its journal.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use canopy_common::off_thread;
use canopy_journal::record::{FORMAT, Kind, Record};
use canopy_session::engine::profile;
use canopy_session::fold::{Decision, DecisionRecord, Session};
use canopy_session::launch::{Choices, Origin};
use canopy_wire::choices::{Protocol, is_bypass};
use canopy_wire::environment::{Account, Environment, Source, names_secret};
use canopy_wire::money::{self, Micros};
use canopy_wire::names::check_name;
use canopy_wire::verbs::OpenSession;
use canopy_wire::{ErrorCode, Refusal};
use canopy_workspace::{Place, existing_folder, worktree};
use serde_json::Value;
use uuid::Uuid;

use super::program::agent;
use super::{own_environment, plan, remote, variables};
use crate::launch::Planner;

/// Builds a new session's first record. A request whose first launch would fail is refused here, so that it
/// leaves no session behind.
pub async fn first_record(
    planner: &Planner,
    key: Uuid,
    request: OpenSession,
) -> Result<Bytes, Refusal> {
    let route = super::route::choose(planner, &request).await?;
    let OpenSession {
        cwd,
        agent: name,
        title,
        model,
        effort,
        permission_mode,
        env,
        mut args,
        mcp_servers,
        resume_session_id,
        ssh_host: host,
        terminal,
        budget_usd,
        schedule,
        fork_of,
        ..
    } = request;
    let settings = planner.config.settings();
    let name = name.unwrap_or_else(|| settings.default_agent().into());
    let agent = agent(&settings, &name)?;
    let profile = profile(agent.protocol);
    let usual_mode =
        settings.default_mode().filter(|_| name == settings.default_agent()).map(Into::into);
    let given_args = args.clone();
    let terminal = terminal
        .map(|size| {
            super::terminal::options(agent.protocol, host.as_deref(), size, env.as_ref(), &mut args)
        })
        .transpose()?;
    let budget = budget_usd
        .map(|dollars| budget(dollars, agent.protocol, terminal.is_some()))
        .transpose()?;
    let mode = (profile.vet_args)(&mut args)?.or(permission_mode).or(usual_mode);
    mode.iter().try_for_each(|mode| profile.mode(mode))?;
    effort.iter().try_for_each(|effort| profile.effort(effort))?;
    [("title", &title), ("model", &model)]
        .iter()
        .try_for_each(|(what, it)| it.iter().try_for_each(|it| check_name(what, it)))?;

    let variables = env.iter().flat_map(variables::persistent_names).collect();
    let source = if env.is_some() { Source::Client } else { Source::Daemon };
    let mut place = locate(planner, host.as_deref(), cwd, env).await?;
    refuse_secrets(&given_args, &place.env.clone().with(&agent.env))?;
    remote::drop_unsent_keys(&mut place, profile.account);
    let worktree = worktree::Record::around(&planner.config.home, &place.address()).await;
    let Place { folder: cwd, mut env, .. } = place;
    let asks_for_bypass = mode.as_deref().is_some_and(is_bypass);
    let origin = Origin {
        format: FORMAT,
        key,
        host,
        worktree: worktree.map(|record| record.worktree),
        cwd,
        agent: name,
        protocol: agent.protocol,
        args,
        title,
        conversation: resume_session_id.unwrap_or_else(|| Uuid::new_v4().to_string()),
        choices: Choices { mode, model, effort },
        route,
        account: Account::of(&env, source, profile.account, key),
        variables,
        terminal,
        budget,
        schedule,
        fork_of,
    };
    let payload = DecisionRecord::from(Decision::Open(origin.into())).payload();
    let draft = Session::open(&Record { seq: 0, at: 0, kind: Kind::Decision, payload: &payload });
    let draft = Arc::new(draft.map_err(|error| ErrorCode::Internal.because(error.to_string()))?);

    let env_cache = &planner.env_cache;
    env.set_mcp_servers(mcp_servers);
    env_cache.keep(key, env);
    let planned = plan(planner, &draft)
        .await
        .and_then(|plan| if asks_for_bypass { plan.bypass_allowed } else { Ok(()) });
    planned.map(|()| payload).inspect_err(|_| env_cache.forget(key))
}

/// Checks that `dollars` is a budget that the session can be held to.
fn budget(dollars: f64, protocol: Protocol, in_terminal: bool) -> Result<Micros, Refusal> {
    protocol.check_budget()?;
    if in_terminal {
        return Err(ErrorCode::Unsupported.because(
            "Claude's own interface cannot be held to a budget; leave out the budget, or use `canopy run`",
        ));
    }
    money::check_budget(dollars).map_err(|why| ErrorCode::InvalidParams.because(why))
}

async fn locate(
    planner: &Planner,
    host: Option<&str>,
    cwd: PathBuf,
    env: Option<Environment>,
) -> Result<Place, Refusal> {
    if host.is_some() {
        return planner.place(host, cwd, env).await?.resolved().await;
    }
    let cwd = off_thread(move || existing_folder(&cwd)).await?;
    let env = match env {
        Some(env) => env,
        None => own_environment(planner, &cwd).await,
    };
    Ok(Place::here(cwd, env))
}

/// Refuses arguments that contain a secret, because arguments are stored on disk for use at every launch.
pub fn refuse_secrets(args: &[String], env: &Environment) -> Result<(), Refusal> {
    for (place, arg) in args.iter().enumerate() {
        let inline_json =
            arg.find('{').and_then(|start| serde_json::from_str::<Value>(&arg[start..]).ok());
        if let Some(name) = env.secret_in(arg).or_else(|| secret_field(inline_json.as_ref()?)) {
            return Err(ErrorCode::InvalidParams.because(format!(
                "the agent's argument {} holds a secret ({name}), and canopy stores arguments; put it in a file and pass the path",
                place + 1
            )));
        }
    }
    Ok(())
}

fn secret_field(value: &Value) -> Option<&str> {
    // "${NAME}" is a reference that the agent expands.
    let is_literal =
        |value: &Value| value.as_str().is_some_and(|text| !text.is_empty() && !text.contains("${"));
    value.as_object()?.iter().find_map(|(name, value)| {
        if names_secret(name) && is_literal(value) {
            Some(name.as_str())
        } else {
            secret_field(value)
        }
    })
}
