//! When an agent ends, its tools and servers end too; what it set free does not.

use canopy_tests::harness::{Process, Session, World, await_some, await_true, helper, read};
use canopy_tests::model::Script;
use serde_json::json;

/// A session with an MCP server, in a tool that has a child of its own. Gives the tool's child.
fn busy_session(world: &World) -> (Session<'_>, Process) {
    let servers = json!({"mcpServers": {"own": {"command": helper("fake-mcp")}}}).to_string();
    let session =
        world.open_with(json!({"args": ["--allowedTools", "Bash", "--mcp-config", servers]}));
    let file = format!("{}.pid", session.key);
    world.model.on(
        &session.key,
        Script::new()
            .tool("Bash", json!({"command": format!("tail -f /dev/null & echo $$ >shell-{file}; echo $! >{file}; wait")})),
    );
    session.send(&session.key);
    let child = await_pid(world, &file);
    await_tool_known(world, &session, &format!("shell-{file}"));
    (session, child)
}

/// The holder looks for children a moment after each line, and can end only those that it has seen.
/// The tool must write its shell's pid to `file`.
pub fn await_tool_known(world: &World, session: &Session, file: &str) {
    let shell = format!("[{},", await_pid(world, file).pid);
    await_true("the holder to see the tool", || {
        let journal = read(session.file("journal"));
        journal.lines().any(|line| line.contains(r#""fact":"children""#) && line.contains(&shell))
    });
}

fn await_pid(world: &World, file: &str) -> Process {
    await_some(file, || {
        Process::find(std::fs::read_to_string(world.project.join(file)).ok()?.trim().parse().ok()?)
    })
}

#[test]
fn tools_and_servers_end_however_the_agent_ends() {
    let world = World::start_with("[restart]\npark_after = 1\nfast_fail = '1h'");
    let ends: [fn(&World, &Session); 4] = [
        |_, session| drop(session.tell("stop_session")),
        |_, session| session.agent().kill(),
        |world, session| {
            let agent = session.agent();
            world.kill_canopy();
            world.start_daemon();
            session.await_row(json!({"state": "working"}));
            agent.kill();
        },
        |world, session| {
            let (holder, agent) = (session.holder(), session.agent());
            world.kill_daemon();
            [holder, agent].iter().for_each(Process::kill);
            world.start_daemon();
        },
    ];
    for end in ends {
        let (session, child) = busy_session(&world);
        end(&world, &session);
        child.await_exit();
        world.await_only_the_daemon();
    }
}

#[test]
fn a_process_that_left_the_agent_is_left_alone() {
    let world = World::start();
    let command = "(set -m; tail -f /dev/null </dev/null >/dev/null 2>&1 & echo $! >free.pid)";
    world.model.on("detach", Script::new().tool("Bash", json!({"command": command})).text("done"));
    let session = world.open_with(json!({"args": ["--allowedTools", "Bash"]}));
    session.ask("detach");
    let free = await_pid(&world, "free.pid");
    session.tell("stop_session");
    assert!(free.is_alive());
    free.kill();
}

#[test]
fn ten_restarts_leave_one_agent_and_one_server() {
    let world = World::start();
    let servers = json!({"mcpServers": {"own": {"command": helper("fake-mcp")}}}).to_string();
    let session = world.open_with(json!({"args": ["--mcp-config", servers]}));
    session.ask("one");
    let at_first = world.processes().len();
    (0..10).for_each(|_| drop(session.tell("restart_session")));
    assert_eq!(session.ask("two"), "heard: one | two");
    await_true("as many processes as at first", || world.processes().len() <= at_first);

    world.canopy(&["daemon", "stop", "--sessions"]).ok();
    await_true("no process to be left", || world.processes().is_empty());
}
