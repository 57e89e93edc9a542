//! `canopy revive`.

use anyhow::{Result, ensure};
use canopy_client::Control;
use canopy_wire::TreeNode;
use canopy_wire::verbs::{RestartChild, RestartSession, Tree};

use crate::exit::{Exit, usage};
use crate::{lookup, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session, or a name or path from `canopy tree`; by default, everything that is parked
    child: Option<String>,
}

pub async fn revive(Args { child }: Args, control: &mut Control) -> Result<Exit> {
    let mut paths = parked(&control.call(&Tree {}).await?);
    if let Some(child) = &child {
        ensure!(!child.trim().is_empty(), usage("CHILD is empty; `canopy tree` shows the names"));
        let mut name = child.clone();
        if !paths.iter().any(|path| leads_through(path, &name))
            && let Ok(session) = lookup::find(control, child).await
        {
            // Another machine's tree cannot be revived from here, but its session's agent can be restarted.
            if session.machine.is_some() && session.parked {
                let restart = RestartSession { session: session.key.into(), ..Default::default() };
                control.call(&restart).await?;
                output::note(format!("restarted {child}"));
                return Ok(Exit::DONE);
            }
            name = session.key.to_string();
        }
        paths.retain(|path| leads_through(path, &name));
        ensure!(!paths.is_empty(), "nothing called {child:?} is parked; see `canopy tree`");
    }
    if paths.is_empty() {
        output::note("nothing is parked");
    }
    let mut exit = Exit::DONE;
    for path in paths {
        let shown = path.join("/");
        match control.call(&RestartChild { path }).await {
            Ok(_) => output::note(format!("restarted {shown}")),
            Err(error) => {
                output::note(format!("{shown}: {error}"));
                exit = Exit::FAILED;
            }
        }
    }
    Ok(exit)
}

/// The paths to the parked nodes below `node`.
fn parked(node: &TreeNode) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    for child in &node.children {
        let path = vec![child.name.clone()];
        if child.state == "parked" {
            paths.push(path.clone());
        }
        paths.extend(parked(child).into_iter().map(|below| [path.clone(), below].concat()));
    }
    paths
}

/// Whether `path` leads through `part`: one name, or several with slashes between.
fn leads_through(path: &[String], part: &str) -> bool {
    format!("/root/{}/", path.join("/")).contains(&format!("/{}/", part.trim_matches('/')))
}
