//! `canopy digest`.

use anyhow::Result;
use canopy_client::Control;
use canopy_terminal::{render, time};
use canopy_wire::verbs::{MarkDigestRead, ReadDigest};

use crate::context;
use crate::exit::Exit;
use crate::output::{self, Format};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Begin at this time, and not where you last looked: 12h, 18:00, yesterday, or a date and time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = time::parse_past)]
    since: Option<f64>,
    /// Sum up this paired machine's sessions
    #[arg(long, value_name = "MACHINE")]
    on: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn digest(Args { since, on, format }: Args, control: &mut Control) -> Result<Exit> {
    context::route_to(on.as_deref(), control);
    let digest = control.call(&ReadDigest { since }).await?;
    if format.json {
        // Don't mark the digest as read, because JSON goes to a script and no person has seen it.
        return output::json(&digest).map(|()| Exit::DONE);
    }
    output::lines(&render::digest::digest(&digest, context::now()))?;
    if since.is_none() {
        control.call(&MarkDigestRead { until: digest.until }).await?;
        if digest.sessions.is_empty() {
            output::note("`canopy digest --since 12h` looks further back");
        }
    }
    Ok(Exit::DONE)
}
