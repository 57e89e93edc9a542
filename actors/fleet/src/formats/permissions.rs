//! The permissions that a NATS server should give one machine: the least that its role needs, and only under
//! its own name.

use canopy_wire::relay::Name;

use super::subject::{HEARTBEATS, JOBS, MAIL, RESULTS, ROSTERS, TAKERS, inbox};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A machine that sees and prompts every other, and submits jobs. In effect it has a shell on each.
    Member,
    /// A machine that takes jobs, and can be seen and prompted. It can reach no other machine.
    Worker,
}

/// An entry for `users` in the server's config. The entry names a variable in place of the password.
pub fn user(machine: &Name, role: Role) -> String {
    let me = machine.token();
    let mut publish = vec![
        format!("canopy.heartbeat.{me}"),
        format!("canopy.roster.{me}"),
        format!("canopy.reply.*.{me}.>"),
        format!("canopy.job.*.{me}.work"),
        format!("canopy.result.{me}.>"),
        "$JS.API.STREAM.INFO.*".into(),
        format!("$JS.API.CONSUMER.CREATE.{MAIL}.{me}.canopy.mail.{me}.*"),
        format!("$JS.API.CONSUMER.CREATE.{JOBS}.{TAKERS}.>"),
    ];
    for consumer in [format!("{MAIL}.{me}"), format!("{JOBS}.{TAKERS}")] {
        publish.push(format!("$JS.API.CONSUMER.INFO.{consumer}"));
        publish.push(format!("$JS.API.CONSUMER.MSG.NEXT.{consumer}"));
        publish.push(format!("$JS.ACK.{consumer}.>"));
        // Newer servers put a domain and an account first.
        publish.push(format!("$JS.ACK.*.*.{consumer}.>"));
    }
    let mut subscribe = vec![
        format!("{}.>", inbox(machine)),
        format!("canopy.call.{me}.*"),
        format!("canopy.reply.{me}.>"),
        "canopy.job.>".into(),
    ];
    let mut readable = vec![HEARTBEATS, JOBS];
    if role == Role::Member {
        publish.extend(["call", "mail"].map(|way| format!("canopy.{way}.*.{me}")));
        publish.extend(
            ["submit", "cancel"].map(|permission| format!("canopy.job.*.{me}.{permission}")),
        );
        let streams = [HEARTBEATS, ROSTERS, MAIL, JOBS, RESULTS];
        publish.extend(streams.map(|stream| format!("$JS.API.STREAM.CREATE.{stream}")));
        subscribe.extend(["canopy.heartbeat.*".into(), "canopy.roster.*".into()]);
        readable.extend([ROSTERS, RESULTS]);
    }
    publish.extend(readable.iter().map(|stream| format!("$JS.API.STREAM.MSG.GET.{stream}")));
    let list = |subjects: Vec<String>| -> String {
        subjects.iter().map(|subject| format!("      \"{subject}\"\n")).collect()
    };
    format!(
        "{{\n  user: \"{me}\"\n  password: ${}_PASSWORD\n  permissions: {{\n    publish: [\n{}    ]\n    subscribe: [\n{}    ]\n  }}\n}}\n",
        me.to_uppercase().replace(['-', '='], "_"),
        list(publish),
        list(subscribe)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shipped_config_has_what_the_command_prints() {
        let flat = |text: &str| text.split_whitespace().collect::<String>();
        let shipped = flat(include_str!("../../../../ops/nats/server.conf"));
        for (name, role) in [("laptop", Role::Member), ("mini", Role::Member), ("ci", Role::Worker)]
        {
            assert!(shipped.contains(&flat(&user(&name.parse().unwrap(), role))), "{name}");
        }
    }
}
