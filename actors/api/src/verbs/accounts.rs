//! Verbs that list agents, accounts and providers, switch a session's account, and deal with usage limits.

use canopy_session::engine;
use canopy_session::fold::Decision;
use canopy_wire::Refusal;
use canopy_wire::verbs::{
    AccountUsages, Accounts, AgentRow, Agents, ContinueAtReset, Done, ListAccounts, ListAgents,
    ListProviders, Named, Providers, ReadAccountUsage, SwitchAccount,
};

use super::Request;

pub async fn list_agents(request: &Request<'_>, _: ListAgents) -> Result<Agents, Refusal> {
    let settings = request.fresh_settings().await;
    let row = |id: &str| {
        let profile = engine::profile(settings.agent(id).ok()?.protocol);
        let owned = |names: &[&str]| names.iter().map(ToString::to_string).collect();
        Some(AgentRow {
            id: id.into(),
            modes: owned(profile.modes),
            efforts: owned(profile.efforts),
        })
    };
    let agents = settings.agent_names().filter_map(row).collect();
    Ok(Agents { agents, default_id: settings.default_agent().into() })
}

pub async fn list_accounts(request: &Request<'_>, _: ListAccounts) -> Result<Accounts, Refusal> {
    let settings = request.fresh_settings().await;
    let accounts = settings.accounts().map(named).collect();
    Ok(Accounts { accounts, default_id: settings.default_account().into() })
}

pub async fn list_providers(request: &Request<'_>, _: ListProviders) -> Result<Providers, Refusal> {
    let settings = request.fresh_settings().await;
    let providers = settings.providers().map(|(id, it)| (id, it.name.as_deref().unwrap_or(id)));
    Ok(Providers { providers: providers.map(named).collect() })
}

fn named((id, name): (&str, &str)) -> Named {
    Named { id: id.into(), name: name.into() }
}

pub async fn account_usage(
    request: &Request<'_>,
    _: ReadAccountUsage,
) -> Result<AccountUsages, Refusal> {
    request.fresh_settings().await;
    request.api.sessions.registry.loaded().await;
    Ok(AccountUsages {
        accounts: canopy_sessions::accounts::usage(&request.api.sessions.planner.limits).await,
    })
}

pub async fn switch_account(request: &Request<'_>, switch: SwitchAccount) -> Result<Done, Refusal> {
    let lease = request.session(&switch.session).await?;
    let settings = request.fresh_settings().await;
    let named = settings.route(Some(&switch.account_id), switch.provider_id.as_deref())?;
    let route = named.map_or_else(|| settings.account_route(settings.default_account()), Ok)?;
    lease.propose(Decision::Switch { route }, switch.env).await?;
    request.release_lane();
    lease.until(|session| (!session.switch_is_due()).then_some(())).await?;
    lease.launched().await.map(|()| Done::default())
}

pub async fn continue_at_reset(
    request: &Request<'_>,
    ContinueAtReset { session, cancel }: ContinueAtReset,
) -> Result<Done, Refusal> {
    let lease = request.session(&session).await?;
    if !cancel {
        // Mark the session as open, so that a restarted daemon loads it even if it is stopped.
        request.api.sessions.registry.mark_open(&lease).await?;
    }
    let decision = Decision::ContinueAtReset { wanted: !cancel };
    lease.propose(decision, None).await.map(|_| Done::default())
}
