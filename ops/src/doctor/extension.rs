//! Checks which version of the VS Code extension sessions get. The check is skipped for someone who
//! has never used it.

use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_wire::Refusal;
use canopy_wire::choices::Protocol;

use super::{Check, FIX_AND_RETRY, Finding};
use crate::assets::extension_host;

const CHECK: Check = Check("extension");

pub fn examine(home: &Home, settings: &Settings) -> Vec<Finding> {
    let runs_extension =
        |name: &&str| settings.agent(name).is_ok_and(|it| it.protocol == Protocol::Vscode);
    let of_agent = |name: &str| {
        let is_wanted = name == settings.default_agent() || settings.has_table_for(name);
        if !is_wanted && !home.extensions().exists() {
            return Vec::new();
        }
        match versions(home, settings, name) {
            Ok(findings) => findings,
            Err(error) if is_wanted => vec![CHECK.fail(error, FIX_AND_RETRY)],
            Err(error) => vec![CHECK.note(error, FIX_AND_RETRY)],
        }
    };
    settings.agent_names().filter(runs_extension).flat_map(of_agent).collect()
}

fn versions(home: &Home, settings: &Settings, name: &str) -> Result<Vec<Finding>, Refusal> {
    let host = extension_host(home, settings, name)?;
    let choice = host.choose()?;
    let chosen = choice.chosen()?;
    let found = format!("{} at {}, for `{name}`", chosen.version, chosen.folder.display());
    let rejected = choice.rejected.iter().map(|it| CHECK.note(it, "upgrade canopy"));
    let running = choice.running.iter().map(|version| {
        CHECK.note(
            format!("a session still runs {version}"),
            "`canopy restart SESSION` moves it to the current version",
        )
    });
    Ok([CHECK.ok(found)].into_iter().chain(rejected).chain(running).collect())
}
