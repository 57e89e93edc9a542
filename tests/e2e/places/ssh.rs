//! Sessions on an SSH host.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use canopy_tests::harness::{
    API_KEY, Process, Session, World, assert_contains, assert_fits, await_true, files_under, items,
    merged, read, write,
};
use canopy_tests::model::{Gate, Script, numbered_words};
use serde_json::{Value, json};

use super::sshd::Sshd;
use super::{assert_reading_is_confined, read_whole, repository};
use crate::support::TALLY;
use crate::support::{column, hold, tool};

const AWKWARD: &str = "it's $(touch hit) `x` \"é\" \\ !a\nb*";

fn on_box(more: Value) -> Value {
    merged(json!({"sshHost": "box", "cwd": "~", "agent": "fake"}), more)
}

/// On the host, whose processes run in the world's folders too.
fn agents(world: &World) -> Vec<Process> {
    world.processes().into_iter().filter(|process| process.name == "fake-agent").collect()
}

/// Returns once the agent is in a turn that it will never end. With it, a tool that it started.
fn begin_endless_turn(world: &World, session: &Session) -> (String, [Process; 2]) {
    let tool = Process::named_by(&session.ask("child").parse::<u32>().unwrap().into());
    let reply_id = session.send("say begun\nfreeze");
    canopy_tests::harness::await_fit(json!({"text": "begun"}), || session.tell("latest_reply"));
    let [agent] = agents(world).try_into().unwrap();
    (reply_id, [agent, tool])
}

#[test]
fn claude_runs_on_a_host_outlives_a_cut_and_resumes() {
    let world = World::start();
    let sshd = Sshd::start(&world);
    let folder = sshd.home.join("my app");
    let hooks =
        json!({"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]});
    write(
        folder.join(".claude/settings.json"),
        json!({"hooks": hooks, "permissions": {"deny": ["Read(./.env)"]}}),
    );
    write(folder.join(".env"), "the content");
    world.canopy(&["trust", world.root.to_str().unwrap()]).ok();

    let ran = world.canopy(&["run", "--ssh", "box", "-C", "my app", "one"]).finish().exited(0);
    assert_eq!(ran.stdout, "heard: one\n");
    assert_contains(&ran.stderr, &["canopy trust --ssh box"]);
    let session = world.latest_session();
    assert_fits(&session.row(), json!({"sshHost": "box", "cwd": folder, "project": "my app"}));
    assert_contains(&world.canopy(&["ls"]).ok(), &["box:"]);

    let gate = hold(&world, "two");
    let reply_id = session.send("two");
    gate.await_arrival().unwrap();
    world.crash_daemon();
    gate.open();
    assert_eq!(session.reply(&reply_id), "before after");
    assert!(
        !session
            .ask(&tool("Read", json!({"file_path": folder.join(".env")})))
            .contains("the content")
    );
    assert!(!folder.join("hooked").exists());

    world.canopy(&["trust", "--ssh", "box", "my app"]).ok();
    let (gate, reply_id) = (hold(&world, "three"), session.send("three"));
    gate.await_arrival().unwrap();
    sshd.cut();
    gate.open();
    assert_eq!(session.reply(&reply_id), "before after");
    session.tell("stop_session");

    let reply = world.canopy(&["run", "-c", "--ssh", "box", "-C", "my app", "@history"]).ok();
    assert_contains(&reply, &["one | two"]);
    assert!(folder.join("hooked").exists());
    assert_contains(
        &world.canopy(&["run", "-c", "x"]).in_folder(&folder).fails(1),
        &["no session"],
    );

    session.tell("stop_session");
    assert!(!world.home.join(".claude/projects").exists());
    fs::remove_dir_all(sshd.home.join(".claude/projects")).unwrap();
    assert_eq!(session.refused("send_message", json!({"text": "four"})).code, "no_transcript");
}

#[test]
fn folders_and_arguments_stay_text_in_every_shell_and_secrets_stay_off_the_command_line() {
    let world =
        World::start_with("[hosts.box]\nsend_env = ['SENT_TOKEN']\nenv = { COLOUR = 'green' }");
    let sshd = Sshd::start(&world);
    let folder = sshd.home.join(AWKWARD);
    fs::create_dir(&folder).unwrap();
    write(sshd.home.join(".login"), "echo hello\nsetenv ANTHROPIC_API_KEY sk-ant-of-the-host\n");
    write(
        sshd.home.join(".config/fish/config.fish"),
        "echo hello\nset -x ANTHROPIC_API_KEY sk-ant-of-the-host\n",
    );
    // Or fish would make them, in the background.
    fs::create_dir_all(sshd.home.join(".local/share/fish/generated_completions")).unwrap();
    let token = format!("a-secret {AWKWARD}");
    for shell in ["bash", "tcsh", "fish"] {
        sshd.use_shell(shell);
        let env = world.env_with(json!({"SENT_TOKEN": token, "OTHER": "mine"}));
        let session =
            world.open_with(on_box(json!({"cwd": folder, "args": [AWKWARD], "env": env})));
        assert_contains(&session.ask("args"), &[AWKWARD]);
        for file in files_under(&world.canopy_home.join("sessions")) {
            assert!(!read(&file).contains("a-secret"), "{file:?}");
        }
        let seen = ["PWD", "SENT_TOKEN", "COLOUR", "ANTHROPIC_API_KEY"]
            .map(|it| session.ask(&format!("env {it}")));
        assert_eq!(
            seen,
            [folder.to_str().unwrap(), &token, "green", "sk-ant-of-the-host"],
            "{shell}"
        );
        assert!(!session.ask("env OTHER").contains("mine"));
        let processes = world.program("ps", &["-A", "-ww", "-o", "args="]).ok();
        assert!(!processes.contains("a-secret"));
        session.tell("remove_session");
    }
    assert!(!sshd.commands().contains("a-secret") && !sshd.commands().contains(API_KEY));
    assert!(!files_under(&world.root).iter().any(|file| file.ends_with("hit")));
}

#[test]
fn a_turn_finishes_while_its_link_is_cut_and_all_of_it_arrives_once() {
    let world = World::start();
    let sshd = Sshd::start(&world);
    let (session, gate) = (world.open_with(on_box(json!({"agent": "claude"}))), Gate::new());
    let script = Script::new().text("before ").gate(&gate).chunks(&numbered_words(1..=2000), 2000);
    world
        .model
        .on("work", script.tool("Bash", json!({"command": TALLY})).gate(&gate).text("after"));
    let reply_id = session.send("work");
    session.watch().until_text("before ");
    let spooled = |text| {
        files_under(&sshd.home.join(".canopy-spool")).iter().any(|it| read(it).contains(text))
    };

    sshd.set_down(true);
    sshd.cut();
    gate.open();
    await_true("the request to be raised", || spooled("can_use_tool"));
    await_true("the list to say so", || {
        session.row()["reason"].to_string().contains("link was lost")
    });
    world.kill_canopy();
    sshd.set_down(false);
    world.start_daemon();
    session.await_request();

    // An answer that is given while the link is down waits too.
    sshd.set_down(true);
    sshd.cut();
    session.answer("allow_once", json!({}));
    sshd.set_down(false);
    let reply = session.reply(&reply_id);
    assert_eq!(reply, format!("before {}\n\nafter", numbered_words(1..=2000)));
    assert_eq!(read(sshd.home.join("tally")), "ran\n");
    assert_eq!(session.history().fields("agent", "state"), ["started"]);

    let folder = sshd.home.join(".canopy-spool");
    let is_private = |file: &PathBuf| file.metadata().unwrap().mode() & 0o077 == 0;
    assert!(is_private(&folder) && files_under(&folder).iter().all(is_private));
    session.tell("stop_session");
    assert!(files_under(&folder).is_empty());
}

#[test]
fn input_that_a_silent_link_swallowed_arrives_once() {
    let world = World::start_with("hosts.box.lost_after = '6s'");
    let sshd = Sshd::start(&world);
    let session = world.open_with(on_box(json!({})));
    session.ask("tally ran");
    sshd.silence();
    // This is more than one connection sends before it is renewed.
    let long = "x".repeat(5 << 20);
    session.ask(&format!("tally ran\nraw {{\"type\":\"keep_alive\",\"x\":\"{long}\"}}"));
    session.ask("tally ran");
    assert_eq!(read(sshd.home.join("ran")), "ran\n".repeat(3));
    assert_contains(&session.history().notices(), &["link was lost", "link is back"]);
    session.tell("stop_session");
}

#[test]
fn a_spool_is_bounded_and_holds_its_agent_up_until_it_is_fetched() {
    let world = World::start();
    let sshd = Sshd::start(&world);
    let session = world.open_with(on_box(json!({})));
    let line = json!({"type": "keep_alive", "number": "#", "padding": "x".repeat(100_000)});
    let reply_id = session.send(&format!("say begun\nawait go\nflood 900 {line}\ntally ran"));
    session.watch().until_text("begun");
    sshd.set_down(true);
    sshd.cut();
    write(sshd.home.join("go"), "");
    let parts = || {
        let files = files_under(&sshd.home.join(".canopy-spool")).into_iter();
        files.filter(|file| file.file_stem().unwrap() == "out").count()
    };
    await_true("the spool to fill", || parts() == 5);
    assert!(!sshd.home.join("ran").exists());

    sshd.set_down(false);
    session.reply(&reply_id);
    let journal = read(session.file("journal"));
    let numbers =
        journal.lines().filter_map(|it| it.split_once(r#" < {"type":"keep_alive","number":""#));
    let numbers: Vec<usize> =
        numbers.map(|(_, rest)| rest.split('"').next().unwrap().parse().unwrap()).collect();
    assert!(numbers.len() == 900 && numbers.windows(2).all(|pair| pair[0] + 1 == pair[1]));
    assert_eq!(parts(), 1);
    session.tell("stop_session");
}

#[test]
fn an_agent_that_nobody_returns_to_is_ended_and_its_spool_goes() {
    let world = World::start_with("hosts.box.abandon_after = '3s'\nrestart.park_after = 1000");
    let sshd = Sshd::start(&world);
    let session = world.open_with(on_box(json!({"args": ["stubborn"]})));
    let (reply_id, first) = begin_endless_turn(&world, &session);
    sshd.set_down(true);
    sshd.cut();
    first.iter().for_each(Process::await_exit);
    assert!(files_under(&sshd.home.join(".canopy-spool")).is_empty());

    sshd.set_down(false);
    let ending = session.wait(&reply_id);
    assert_fits(&ending, json!({"stopReason": "interrupted"}));
    assert_contains(&ending["message"].to_string(), &["no longer runs on its host"]);
    assert_eq!(session.ask("say anew"), "anew");
    session.tell("stop_session");
}

#[test]
fn an_exit_is_reported_though_a_process_that_was_left_behind_has_the_agents_output() {
    let script = "(trap '' TERM HUP; exec sleep 600) & echo last words >&2; exit 78";
    let world = World::start_with(&format!(
        "agents.leaver = {{ protocol = 'acp', command = ['sh', '-c', {script:?}] }}"
    ));
    let _sshd = Sshd::start(&world);
    let row =
        world.open_with(on_box(json!({"agent": "leaver"}))).await_row(json!({"parked": true}));
    assert_contains(&row["reason"].to_string(), &["status 78", "last words"]);
    world.processes_named("sleep").iter().for_each(Process::kill);
}

#[test]
fn an_agent_that_a_stop_could_not_reach_is_ended_later() {
    let world = World::start();
    let sshd = Sshd::start(&world);
    let session = world.open_with(on_box(json!({"args": ["stubborn"]})));
    let stop_in_vain = || {
        let (_, processes) = begin_endless_turn(&world, &session);
        sshd.set_down(true);
        sshd.cut();
        assert_contains(
            &session.refused("stop_session", json!({})).message,
            &["may still run on box"],
        );
        assert!(processes.iter().all(Process::is_alive));
        sshd.set_down(false);
        processes
    };
    let first = stop_in_vain();
    let second = stop_in_vain();
    assert!(!first.iter().any(Process::is_alive));
    world.canopy(&["prune", "--all", "--yes"]).ok();
    assert!(!second.iter().any(Process::is_alive));
}

#[test]
fn a_host_that_hangs_holds_up_only_what_needs_it() {
    let world = World::start();
    let sshd = Sshd::start(&world);
    let (leaving, local) = (world.open_with(on_box(json!({}))), world.open_fake(&[]));
    let (mut client, key) = (world.connect(), "5b0c2f0e-6f0b-4c57-9a51-0d7c6f1e2a33");
    let hang = sshd.hang();
    let slow = [
        ("folder_trust", on_box(json!({"path": "~"}))),
        ("browse_dir", on_box(json!({}))),
        ("mkdir", on_box(json!({"parent": "~", "name": "new"}))),
        ("remove_session", leaving.params(json!({}))),
        ("open_session", on_box(json!({"newKey": key}))),
        ("send_message", json!({"key": key, "text": "say in order"})),
    ];
    let ids = slow.map(|(verb, params)| client.begin(verb, params));
    client.call("wait_idle", local.params(json!({})));
    drop(hang);
    for id in ids {
        client.outcome(&id).unwrap();
    }

    // A client need not wait for its answer, nor end its conversation well.
    client.begin("subscribe", json!({}));
    client.begin("remove_session", json!({"key": key}));
    drop(client);
    let left = || world.rows(json!({"scope": "recent", "includeOpen": true})).len();
    await_true("the removal", || left() == 1);
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    let world =
        World::start_with("agents.absent = { protocol = 'claude', command = ['no-such-agent'] }");
    let sshd = Sshd::start(&world);
    write(
        sshd.home.join(".claude/settings.json"),
        json!({"skipDangerousModePermissionPrompt": true}),
    );
    for (more, code, words) in [
        (json!({"sshHost": "-V"}), "invalid_params", "an SSH host is"),
        (json!({"sshHost": "box;true"}), "invalid_params", "an SSH host is"),
        (json!({"sshHost": "stranger"}), "host_unreachable", "check its host key"),
        (json!({"sshHost": "farther"}), "host_unreachable", "check its host key"),
        (json!({"sshHost": "keyless"}), "host_unreachable", "cannot type a password"),
        (json!({"cwd": "~/nowhere"}), "folder_missing", "box:~/nowhere"),
        (json!({"agent": "absent"}), "start_failed", "box has no `no-such-agent`"),
        (json!({"permissionMode": "bypassPermissions"}), "bypass_disabled", "allow_bypass"),
        (json!({"worktreeBranch": "b"}), "worktree_not_supported", "SSH host"),
    ] {
        let refusal = world.refused("open_session", on_box(more));
        assert_eq!(refusal.code, code, "{refusal:?}");
        assert_contains(&refusal.message, &[words]);
    }
    assert!(world.rows(json!({})).is_empty());

    world.configure("sessions.allow_bypass = true\n[accounts.work]");
    let session = world.open_with(on_box(json!({})));
    assert_eq!(session.refused("switch_account", json!({"accountId": "work"})).code, "unsupported");
    if rustix::process::geteuid().is_root() {
        let bypass = json!({"permissionMode": "bypassPermissions"});
        let here =
            merged(bypass.clone(), json!({"env": world.env_with(json!({"IS_SANDBOX": "1"}))}));
        assert_contains(&world.refused("open_session", on_box(here)).message, &["off for root"]);
        write(sshd.home.join(".profile"), "export IS_SANDBOX=1");
        session.call("set_mode", bypass);
    }
    session.tell("stop_session");
}

#[test]
fn a_remote_sessions_files_come_from_its_host() {
    let world = World::start_with("hosts.box.abandon_after = '5s'");
    let sshd = Sshd::start(&world);
    let made = world.call("mkdir", json!({"sshHost": "far", "parent": "~", "name": AWKWARD}));
    let folder = sshd.home.join(AWKWARD);
    assert_eq!(made, json!({"path": folder}));
    repository(&world, &folder, &[("kept", "a\n")]);
    write(folder.join("kept"), "b\n");
    write(folder.join("new"), "c\n");
    let session = world.open_with(on_box(json!({"cwd": folder})));
    assert_eq!(
        column(items(&session.tell("session_diff")["files"]), "status"),
        json!(["modified", "added"])
    );
    assert_eq!(session.call("find_files", json!({"query": "kp"})), json!({"files": ["kept"]}));
    let listed = world.call("browse_dir", json!({"sshHost": "box", "path": folder}));
    assert_eq!(column(items(&listed["entries"]), "name"), json!(["kept", "new"]));
    assert_eq!(read_whole(&session, "new"), "c\n");
    assert_reading_is_confined(&world, &session, &folder);

    // The same path exists here, and must not stand in.
    sshd.set_down(true);
    let mut attached = world.dial();
    attached.send(&session.params(json!({"type": "attach", "events": true})));
    for verb in ["session_diff", "find_files", "read_file", "browse_dir"] {
        let path = if verb == "read_file" { folder.join("new") } else { folder.clone() };
        assert_eq!(
            attached.refused(verb, json!({"path": path, "query": ""})).code,
            "host_unreachable"
        );
    }
    let removed = world.canopy(&["rm", &session.key]).finish().exited(0);
    assert_contains(&removed.stderr, &["may still run on box", "removed"]);
}

#[test]
fn the_extension_stays_here_and_its_claude_runs_on_the_host() {
    let world = World::bare();
    world.configure(&crate::extension::settings(&world));
    world.start_daemon();
    let sshd = Sshd::start(&world);
    let session = world.open_with(on_box(json!({"agent": "vscode"})));
    let reply_id = session.send(&tool("Bash", json!({"command": "touch there"})));
    session.await_request();
    sshd.cut();
    session.answer("allow_once", json!({}));
    session.reply(&reply_id);
    assert!(sshd.home.join("there").exists());
    session.tell("restart_session");
    assert_contains(&session.ask("two"), &["touch there", " | two"]);
    session.tell("stop_session");
}
