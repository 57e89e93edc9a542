//! Checks that each schedule could open its run, so that a mistake is found before the run is due.

use canopy_config::settings::{Schedule, Settings};
use canopy_sessions::launch::checkup::check_bypass;
use canopy_wire::choices::is_bypass;
use canopy_wire::environment::Environment;

use super::{Check, FIX_AND_RETRY, Finding};

pub fn examine(settings: &Settings) -> Vec<Finding> {
    settings.schedules().map(|(name, schedule)| examine_one(settings, name, schedule)).collect()
}

fn examine_one(settings: &Settings, name: &str, schedule: &Schedule) -> Finding {
    let check = Check("schedule");
    let env = Environment::current();
    let folder = env.expand_home(&schedule.cwd);
    if !folder.is_dir() {
        return check.fail(
            format!("{name}: there is no folder {}", folder.display()),
            format!("correct `cwd` under [schedules.{name}], then `canopy daemon reload`"),
        );
    }
    let agent = schedule.agent.as_deref().unwrap_or(settings.default_agent());
    let usual_mode = settings.default_mode().filter(|_| agent == settings.default_agent());
    if schedule.permission_mode.as_deref().or(usual_mode).is_some_and(is_bypass)
        && let Err(refusal) = check_bypass(settings, agent, &folder, env)
    {
        return check.fail(format!("{name}: its runs would be refused: {refusal}"), FIX_AND_RETRY);
    }
    check.ok(format!("{name} runs in {}", folder.display()))
}
