//! What the real Claude Code does, as events.

use canopy_tests::harness::{World, assert_contains, assert_fits, items, read, string, write};
use canopy_tests::model::{Gate, INPUT_TOKENS, OUTPUT_TOKENS, Script};
use serde_json::{Value, json};

use crate::support::{bash, column, tool};

#[test]
fn a_turn_has_thinking_text_and_usage_in_order() {
    let world = World::start();
    world.model.on("go", Script::new().think("hmm").chunks("héllo wörld 🌳", 5));
    let session = world.open();
    let reply_id = session.send("go");
    assert_eq!(session.reply(&reply_id), "héllo wörld 🌳");

    let mut watcher = session.watch();
    let content = json!([{"type": "text", "text": "go"}]);
    watcher.until(json!({"event": "queued", "replyId": reply_id, "content": content}));
    watcher.until(json!({"event": "turn_started", "replyId": reply_id, "content": content}));
    let chunk = |kind: &str| json!({"event": "update", "update": {"sessionUpdate": kind}});
    assert_eq!(watcher.until(chunk("agent_thought_chunk"))["update"]["content"]["text"], "hmm");
    watcher.until(chunk("agent_message_chunk"));
    let usage = watcher.until(chunk("usage_update"))["update"].take();
    assert_fits(&usage, json!({"used": INPUT_TOKENS + OUTPUT_TOKENS, "size": 1_000_000}));
    assert_eq!(
        watcher.until_turn_ends(),
        json!({"event": "turn_ended", "replyId": reply_id, "stopReason": "end_turn"})
    );
    assert_eq!(watcher.events.text(), "héllo wörld 🌳");
    assert_eq!(watcher.events.notices(), "");
    assert_eq!(watcher.state["model"], world.model.requests()[0].model());
    assert!(items(&column(items(&watcher.state["commands"]), "name")).contains(&json!("compact")));

    // A killed process takes its own total with it.
    session.crash_agent();
    session.ask("go");
    let cost = |usage: &Value| usage["cost"]["amount"].as_f64().unwrap();
    let total = cost(session.history().updates("usage_update").last().unwrap());
    assert!(cost(&usage) > 0.0 && (total - 2.0 * cost(&usage)).abs() < 1e-9, "{usage}, {total}");
}

#[test]
fn tool_calls_have_results_and_diffs() {
    let world = World::start();
    let file = world.project.join("notes.txt");
    let script = Script::new()
        .text("Working.")
        .tool("Write", json!({"file_path": file, "content": "oak\nelm\n"}))
        .tool("Edit", json!({"file_path": file, "old_string": "elm", "new_string": "ash"}))
        .tool("Bash", json!({"command": "cat notes.txt"}))
        .tool("Read", json!({"file_path": world.project.join("missing")}))
        .text("Done.");
    world.model.on("go", script);
    let session = world.open_with(json!({"permissionMode": "acceptEdits"}));
    assert_eq!(session.ask("go"), "Working.\n\nDone.");
    assert_eq!(read(&file), "oak\nash\n");

    let events = session.history();
    let diff = |old: Value, new: &str| json!([{"type": "diff", "path": file, "oldText": old, "newText": new}]);
    let calls = events.updates("tool_call");
    let expected = json!([
        {"kind": "edit", "title": "Write notes.txt", "content": diff(Value::Null, "oak\nelm\n")},
        {"kind": "edit", "content": diff("elm".into(), "ash"), "locations": [{"path": file}]},
        {"kind": "execute", "title": "cat notes.txt", "rawInput": {"command": "cat notes.txt"}},
        {"kind": "read", "status": "pending"},
    ]);
    assert_fits(&calls.clone().into(), expected);
    let mut results = events.updates("tool_call_update");
    results.retain(|update| update["status"] != "in_progress");
    assert_eq!(column(&results, "toolCallId"), column(&calls, "toolCallId"));
    let expected = json!([
        {"status": "completed"},
        {"status": "completed", "content": diff("oak\nelm\n".into(), "oak\nash\n")},
        {"status": "completed", "content": [{"content": {"type": "text", "text": "oak\nash"}}]},
        {"status": "failed"},
    ]);
    assert_fits(&results.into(), expected);
}

#[test]
fn to_do_tools_become_the_plan() {
    let world = World::start();
    let open = |tasks: &str| {
        let tools =
            json!({"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1", "CLAUDE_CODE_ENABLE_TASKS": tasks});
        world.open_with(json!({"env": world.env_with(tools)}))
    };
    let create = |subject| tool("TaskCreate", json!({"subject": subject, "description": "soon"}));
    let finish = tool("TaskUpdate", json!({"taskId": "1", "status": "completed"}));
    let todo =
        |content, status| json!({"content": content, "status": status, "activeForm": "busy"});
    let todos = json!({"todos": [todo("dig", "completed"), todo("plant", "pending")]});

    for (session, prompt) in [
        (open("1"), [create("dig"), create("plant"), finish].join(" ")),
        (open("0"), tool("TodoWrite", todos)),
    ] {
        session.ask(&prompt);
        let events = session.history();
        assert_fits(
            &events.updates("plan").last().unwrap()["entries"],
            json!([{"content": "dig", "status": "completed"}, {"content": "plant", "status": "pending"}]),
        );
        assert_eq!(events.updates("tool_call").len(), 0);
    }
}

pub fn subagent(background: bool) -> Value {
    json!({
        "description": "Scout", "prompt": "scout ahead", "subagent_type": "general-purpose",
        "run_in_background": background,
    })
}

#[test]
fn a_subagents_work_is_marked_as_its_own_and_can_ask() {
    let world = World::start();
    world
        .model
        .on("scout", Script::new().tool("Bash", json!({"command": "touch a"})).text("clear"));
    world.model.on("delegate", Script::new().tool("Agent", subagent(false)).text("It is back."));
    let session = world.open();
    let reply_id = session.send("delegate");
    assert_eq!(session.answer("allow_once", json!({}))["input"]["command"], "touch a");
    assert_eq!(session.reply(&reply_id), "It is back.");

    let events = session.history();
    let calls = events.updates("tool_call");
    let parent = json!({"parentToolCallId": calls[0]["toolCallId"]});
    let expected =
        json!([{"title": "Scout", "_meta": null}, {"title": "touch a", "_meta": parent}]);
    assert_fits(&calls.clone().into(), expected);
    events.one(json!({"update": {"content": {"text": "clear"}, "_meta": parent}}));
    let report = json!([{"content": {"text": "clear"}}]);
    events.one(json!({"update": {"toolCallId": calls[0]["toolCallId"], "content": report}}));
}

#[test]
fn a_background_subagent_reports_in_a_turn_of_the_agents_own() {
    let (world, gate) = (World::start(), Gate::new());
    world.model.on("scout ahead", Script::new().gate(&gate).text("clear"));
    world.model.on("delegate", Script::new().tool("Agent", subagent(true)).text("Sent."));
    world.model.otherwise(Script::new().text("It is back."));
    let session = world.open();
    assert_eq!(session.ask("delegate"), "Sent.");
    assert_eq!(session.row()["state"], "background");

    let mut watcher = session.watch();
    gate.open();
    watcher.until(json!({"event": "turn_started", "replyId": null, "content": null}));
    assert_fits(&watcher.until_turn_ends(), json!({"replyId": null, "stopReason": "end_turn"}));
    assert_eq!(watcher.events.text(), "Sent.It is back.");
    session.await_row(json!({"state": "idle"}));
}

#[test]
fn a_background_command_outlives_its_turn_and_the_daemon_and_starts_a_turn() {
    let world = World::start();
    let task =
        json!({"command": "until [ -e flag ]; do sleep 0.05; done", "run_in_background": true});
    world.model.on("launch", Script::new().tool("Bash", task).text("Started."));
    world.model.otherwise(Script::new().text("It finished."));
    let session = world.open();
    let reply_id = session.send("launch");
    session.answer("allow_once", json!({}));
    assert_eq!(session.reply(&reply_id), "Started.");
    world.crash_daemon();
    assert_eq!(session.row()["state"], "background");

    let mut watcher = session.watch();
    write(world.project.join("flag"), "");
    watcher.until(json!({"event": "turn_started", "replyId": null}));
    assert_fits(&watcher.until_turn_ends(), json!({"replyId": null, "stopReason": "end_turn"}));
    assert_eq!(watcher.events.text(), "Started.It finished.");
    assert_contains(&watcher.events.notices(), &["background task completed"]);
    assert_eq!(session.tell("latest_reply")["text"], "Started.");
    session.await_row(json!({"state": "idle"}));
}

#[test]
fn the_empty_turn_of_a_resume_is_not_taken_for_the_reply() {
    let world = World::start();
    let session = world.open_with(json!({"args": ["--allowedTools", "Bash"]}));
    let command = "echo $$ >shell; sleep 600";
    session.ask(&tool("Bash", json!({"command": command, "run_in_background": true})));
    crate::leaks::await_tool_known(&world, &session, "shell");
    session.crash_agent();
    assert_eq!(session.ask("@say still here"), "still here");
    assert_eq!(session.history().all(json!({"event": "turn_ended"})).len(), 2);
}

#[test]
fn after_clear_a_stopped_session_wakes_into_the_new_conversation() {
    let world = World::start();
    let session = world.open();
    session.ask("forgotten");
    let before = session.row()["resumeId"].take();
    assert_eq!(session.ask("/clear"), "");
    let after = session.row()["resumeId"].take();
    assert_ne!(before, after);

    session.tell("stop_session");
    assert_eq!(session.ask("fresh"), "heard: fresh");
    assert_eq!(world.model.await_prompt("fresh").unwrap().session_id, Some(string(&after)));
    assert_contains(&session.history().notices(), &["cleared"]);
    session.tell("restart_session");
    assert_eq!(session.ask("again"), "heard: fresh | again");
}

#[test]
fn slash_commands_answer_and_compact_keeps_the_conversation() {
    let world = World::start();
    let session = world.open();
    session.ask("one");
    assert_contains(&session.ask("/cost"), &["cost:", "$0.0"]);
    assert_eq!(world.model.requests().len(), 1);

    let id = session.row()["resumeId"].take();
    assert_eq!(session.ask("/compact"), "");
    assert_contains(&session.history().notices(), &["compacting", "was compacted"]);
    session.tell("restart_session");
    assert_contains(&session.ask("two"), &["A scripted conversation.", "two"]);
    assert_eq!(session.row()["resumeId"], id);
}

#[test]
fn a_retry_is_a_notice_and_the_turn_goes_on() {
    let world = World::start();
    let session = world.open();
    assert_eq!(session.ask("@fail 529 1 @say through"), "through");
    assert_contains(&session.history().notices(), &["529", "retry 1 of"]);
    assert!(session.ask("@say part @fail 529 1 @say whole").ends_with("partwhole"));
    assert_contains(&session.history().notices(), &["broke off"]);
}

#[test]
fn an_api_error_ends_the_turn_with_its_kind_and_pauses_the_queue() {
    let world = World::start();
    let session =
        world.open_with(json!({"env": world.env_with(json!({"CLAUDE_CODE_MAX_RETRIES": "0"}))}));
    for (status, kind) in [(401, "auth"), (429, "rate_limit"), (500, "server"), (529, "overloaded")]
    {
        let ended = session.wait(&session.send(&format!("@fail {status}")));
        assert_fits(
            &ended,
            json!({"turnDone": true, "stopReason": "error", "errorKind": kind, "text": ""}),
        );
    }

    let gate = Gate::new();
    world.model.on("doomed", Script::new().gate(&gate).fail(500));
    let (doomed, waiting) = (session.send("doomed"), session.send("@say waited"));
    gate.open();
    assert_fits(
        &session.wait(&doomed),
        json!({"queuePaused": true, "queue": [{"replyId": waiting}]}),
    );
    session.tell("resume_queue");
    assert_eq!(session.reply(&waiting), "waited");
}

#[test]
fn a_wrong_mode_model_or_effort_is_refused_and_changes_nothing() {
    let world = World::start();
    let session = world.open();
    session.ask("one");
    let code = |verb, params| session.refused(verb, params).code;
    assert_eq!(code("set_mode", json!({"permissionMode": "wild"})), "invalid_permission_mode");
    assert_eq!(code("set_effort", json!({"effort": "heroic"})), "invalid_params");
    assert_eq!(code("set_model", json!({"model": "nonesuch"})), "agent_refused");

    session.tell("stop_session");
    session.call("set_effort", json!({"effort": "low"}));
    assert_eq!(session.row()["state"], "closed");
    session.ask("two");
    let [one, two] = ["one", "two"].map(|prompt| world.model.await_prompt(prompt).unwrap());
    assert_eq!((two.model(), two.effort()), (one.model(), Some("low")));
}

#[test]
fn a_failed_hook_or_mcp_server_is_a_notice() {
    let world = World::start();
    let hook = |command: &str| json!([{"hooks": [{"type": "command", "command": command}]}]);
    let hooks = json!({
        "PreToolUse": hook("echo the hook is rusty >&2; exit 1"),
        "UserPromptSubmit": hook("if grep -q forbidden; then echo not that >&2; exit 2; fi"),
    });
    write(world.home.join(".claude/settings.json"), json!({"hooks": hooks}));
    let servers = json!({"mcpServers": {"ghost": {"command": world.root.join("missing")}}});
    let session = world.open_with(json!({"args": ["--mcp-config", servers.to_string()]}));

    assert_eq!(session.ask(&bash("echo fine")), "tool said: fine");
    let blocked = session.wait(&session.send("something forbidden"));
    assert_eq!(blocked["stopReason"], "error");
    assert_contains(&string(&blocked["message"]), &["not that"]);
    let notices = session.history().notices();
    assert_contains(&notices, &["PreToolUse", "the hook is rusty"]);
    assert_eq!(notices.matches("`ghost` failed to start").count(), 1, "{notices}");
}

#[test]
fn cancel_ends_a_background_subagent() {
    let (world, gate) = (World::start(), Gate::new());
    world.model.on("scout ahead", Script::new().gate(&gate));
    world.model.on("delegate", Script::new().tool("Agent", subagent(true)).text("Sent."));
    let session = world.open();
    session.ask("delegate");
    gate.await_arrival().unwrap();
    session.tell("cancel");
    assert_eq!(session.tell("wait_idle")["state"], "idle");
    assert_eq!(session.ask("@say fine"), "fine");
    assert_eq!(session.row()["state"], "unread");
}

#[test]
fn a_session_with_a_timer_is_in_the_background_until_that_is_deleted() {
    let world = World::start();
    let session = world.open();
    let made = session.ask(&tool("CronCreate", json!({"cron": "0 0 1 7 *", "prompt": "wake"})));
    assert_eq!(session.row()["state"], "background");
    let is_id = |word: &&str| word.len() == 8 && word.chars().all(|it| it.is_ascii_hexdigit());
    let id = made.split(|it: char| !it.is_alphanumeric()).find(is_id).expect(&made);
    session.ask(&tool("CronDelete", json!({"id": id})));
    session.await_row(json!({"state": "unread"}));
}
