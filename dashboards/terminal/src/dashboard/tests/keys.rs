use canopy_wire::ErrorCode;
use canopy_wire::choices::Change;
use canopy_wire::verbs::{Events, Opened};

use super::super::tasks::LaunchOptions;
use super::*;
use crate::conversation::command_queue::Reply;
use crate::samples::permission;
use crate::tty::Mouse;

fn asking() -> Value {
    json!({"turnRunning": true, "requests": [permission(json!({"command": "ls"}))]})
}

#[test]
fn no_key_answers_a_request_by_accident() {
    let mut scene = Scene::talking(100, 20, json!({"turnRunning": true}));
    scene.type_in("sa");
    scene.catch_up(asking());
    scene.type_in("y any\n");
    assert_eq!(
        scene.commands(),
        [Command::Prompt { text: "say any".into(), steer: false, images: Vec::new(), at: None }]
    );

    scene.wait(5);
    scene.type_in("\x1b");
    scene.wait(5);
    scene.type_in("y\n\ny");
    assert_eq!(scene.commands(), [], "leaving, a key in the list, and a double Enter");

    scene.wait(5);
    scene.type_in("y");
    assert!(
        matches!(&scene.commands()[..], [Command::Answer { answer, .. }] if answer.option_id == "once")
    );
}

#[test]
fn a_request_that_can_only_be_denied_offers_no_way_to_allow_it() {
    let mut request = json!(permission(json!({"command": "ls"})));
    request["options"] = json!([{"optionId": "deny", "name": "Deny", "kind": "reject_once"}]);
    request["toolCall"]["content"] =
        json!([{"type": "content", "content": {"type": "text", "text": "Use the terminal."}}]);
    let mut scene = Scene::talking(100, 20, json!({"turnRunning": true, "requests": [request]}));
    scene.wait(5);
    let screen = scene.screen();
    assert!(screen.contains("Use the terminal.") && screen.contains("1. Deny (n)"), "{screen}");
    assert!(!screen.to_lowercase().contains("allow"), "{screen}");
    scene.type_in("ya");
    assert_eq!(scene.commands(), []);
    scene.type_in("n");
    assert!(
        matches!(&scene.commands()[..], [Command::Answer { answer, .. }] if answer.option_id == "deny")
    );
}

#[test]
fn a_prompt_for_later_that_fails_comes_back_with_its_time() {
    let refusal = || Err(ErrorCode::HostUnreachable.because("it is away").into());
    let mut scene = Scene::talking(100, 20, json!({}));
    scene.type_in("/at +90m see ");
    scene.press(Key::Paste("/shot.png".into()));
    // The second Enter sends what the first failure has put back in the prompt box.
    for _ in 0..2 {
        scene.type_in("\n");
        let Task::Session(_, SessionCommand::Conversation(Command::Prompt { images, at, .. })) =
            scene.answer(refusal())
        else {
            panic!("no prompt was sent")
        };
        assert_eq!(images, [std::path::Path::new("/shot.png")]);
        assert_eq!(at.unwrap().typed, "+90m");
    }

    scene.type_in("\n");
    let machine_task = scene.machine_tasks().pop().unwrap();
    scene.type_in("\x1bk");
    scene.app.on_task_result(TaskResult { machine_task, outcome: refusal() });
    assert!(!scene.screen().contains("/at +90m"));
    scene.type_in("j");
    assert!(scene.screen().contains("/at +90m see /shot.png"));
}

#[test]
fn only_a_session_in_sight_is_attached() {
    let mut scene = Scene::new(100, 20, rows());
    assert_eq!(scene.attached(), Some(6));
    scene.type_in("jxx");
    assert_eq!(scene.attached(), Some(3));
    scene.type_in("\x1b?");
    assert_eq!(scene.attached(), None);

    scene.size = (60, 15);
    scene.type_in("\x1b");
    assert_eq!(scene.attached(), None);
    scene.press(Key::Mouse(Mouse::Click { column: 9, row: 5 }));
    assert_eq!(scene.attached(), Some(4));
}

#[test]
fn a_row_that_is_read_stays_put_and_a_draft_stays_with_its_session() {
    let (mut scene, mut read) = (Scene::new(100, 20, rows()), rows());
    let place = |scene: &mut Scene| {
        scene.screen().lines().skip(2).position(|it| it.contains("Rate limiter"))
    };
    scene.type_in("jj\nhalf a thought\x1b");
    let before = place(&mut scene);
    read[3].state = Activity::Idle;
    scene.list(read);
    assert_eq!(place(&mut scene), before);
    scene.type_in("j");
    assert!(place(&mut scene) > before && !scene.screen().contains("half a thought"));
    scene.type_in("k");
    assert!(scene.screen().contains("half a thought"));
}

#[test]
fn waiting_prompts_are_edited_steered_and_withdrawn() {
    let queue = json!([{"replyId": "a", "text": "one"}, {"replyId": "b", "text": "two"}]);
    let mut scene = Scene::talking(100, 20, json!({"turnRunning": true, "queue": queue}));
    scene.type_in("↑\n more\n↑↑s↑x↑");
    let expected = [
        Command::Edit { reply_id: "b".into(), text: "two more".into() },
        Command::Steer { reply_id: "a".into() },
        Command::Withdraw { reply_id: "b".into() },
    ];
    assert_eq!(scene.commands(), expected);
    scene.push_state(json!({"turnRunning": true, "queue": [{"replyId": "a", "text": "one"}]}));
    scene.type_in("x");
    assert_eq!(scene.commands(), [], "the key was meant for a prompt that has gone");
}

#[test]
fn older_turns_come_when_the_start_is_near() {
    let mut scene = Scene::new(100, 20, rows());
    scene.receive(SessionUpdate::Attached { before: 500 });
    scene.receive_events(turn("latest", &"line\n".repeat(60)));
    scene.catch_up(json!({}));
    assert!(scene.machine_tasks().is_empty());
    (0..6).for_each(|_| scene.press(Key::Plain(KeyCode::PageUp)));
    let page = Events { events: turn("earliest", "at first").into(), before: 3, more: false };
    let asked = scene.answer(Ok(TaskOutput::Page(page)));
    assert!(matches!(asked, Task::Session(_, SessionCommand::Older { before: 500 })));
    scene.press(Key::Plain(KeyCode::PageUp));
    assert!(scene.screen().contains("earliest") && scene.machine_tasks().is_empty());
}

#[test]
fn files_and_commands_are_completed() {
    let mut scene = Scene::talking(100, 20, json!({}));
    scene.type_in("/ste\nsee @");
    let first = scene.answer(Err(ErrorCode::HostUnreachable.because("it is away").into()));
    scene.type_in("to");
    assert!(matches!(first, Task::Session(_, SessionCommand::Files { query }) if query.is_empty()));
    scene.answer(Ok(TaskOutput::Names(vec!["src/total.rs".into()])));
    scene.type_in("\t\n");
    assert_eq!(
        scene.commands(),
        [Command::Prompt {
            text: "see @src/total.rs".into(),
            steer: true,
            images: Vec::new(),
            at: None
        }]
    );
}

#[test]
fn the_modes_of_an_agent_that_was_still_starting_come_with_its_state() {
    let mut scene = Scene::talking(100, 20, json!({"ready": false}));
    let modes = ["default", "bypassPermissions", "plan"].map(|it| json!({"value": it, "name": it}));
    scene.push_state(json!({"mode": "default", "modes": modes}));
    scene.press(Key::Plain(KeyCode::BackTab));
    assert_eq!(scene.commands(), [Command::Change(Change::Mode("plan".into()))]);
}

#[test]
fn the_form_outlasts_a_refusal_and_asks_before_it_trusts() {
    let mut scene = Scene::new(100, 20, vec![]);
    scene.type_in("n");
    let agents = json!([{"id": "claude", "modes": [], "efforts": []}, {"id": "other", "modes": ["plan"], "efforts": []}]);
    let offers = LaunchOptions {
        agents: from_value(json!({"agents": agents, "defaultId": "claude"})).unwrap(),
        accounts: from_value(
            json!({"accounts": [{"id": "work", "name": ""}], "defaultId": "default"}),
        )
        .unwrap(),
        providers: from_value(json!({"providers": [{"id": "local", "name": ""}]})).unwrap(),
        hosts: vec!["pi".into()],
        folders: vec![],
    };
    scene.answer(Ok(TaskOutput::LaunchOptions(offers.into())));
    scene.type_in("go\t/");
    scene.answer(Ok(TaskOutput::Names(vec!["web".into()])));
    scene.type_in("→\t→\topus\t→\t→\t→\tfix\t→\n");
    scene.answer(Err(ErrorCode::InvalidCwd.because("no such folder").into()));
    assert!(scene.screen().contains("no such folder"));
    scene.type_in("\n");
    scene.answer(Ok(TaskOutput::Untrusted(vec![".mcp.json".into()])));
    scene.type_in("\n");
    let opened = Opened { key: Uuid::from_u128(7), ..Opened::default() };
    let Task::Open { open, trust } = scene.answer(Ok(TaskOutput::Opened(opened))) else { panic!() };
    let expected = json!({
        "cwd": "/src/shop/web", "initialPrompt": "go", "agent": "other", "model": "opus", "permissionMode": "plan",
        "accountId": "work", "providerId": "local", "worktreeBranch": "fix", "sshHost": "pi",
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(name, value)| assert_eq!(json!(open)[name], *value));
    assert_eq!((trust, scene.attached()), (Some(false), Some(7)));
}

#[test]
fn a_conversation_that_is_open_elsewhere_can_be_forked() {
    let mut scene = Scene::new(100, 20, vec![]);
    scene.type_in("/");
    scene.answer(Ok(TaskOutput::Rows(vec![Row { resume_id: "abc".into(), ..Row::default() }])));
    scene.type_in("\n");
    scene.answer(Err(ErrorCode::LiveElsewhere.because("it is open in a terminal").into()));
    scene.type_in("y");
    let forked = scene.answer(Ok(TaskOutput::Opened(Opened::default())));
    assert!(matches!(forked, Task::Fork(session) if session.session_id.as_deref() == Some("abc")));
}

#[test]
fn a_prompt_that_is_typed_too_soon_neither_stops_a_session_nor_trusts_a_folder() {
    let mut scene = Scene::new(100, 20, rows());
    let resume = |scene: &mut Scene| {
        scene.type_in("/");
        scene.answer(Ok(TaskOutput::Rows(vec![Row::default()])));
        scene.type_in("\nfix my tests\n");
    };
    resume(&mut scene);
    let asked = scene.answer(Ok(TaskOutput::Untrusted(vec![".mcp.json".into()])));
    assert!(matches!(asked, Task::Open { trust: None, .. }));
    scene.type_in("say why\x1b");
    assert!(scene.machine_tasks().is_empty());

    resume(&mut scene);
    scene.answer(Err(ErrorCode::NoTranscript.because("it is gone").into()));
    scene.type_in("q");
    assert!(scene.app.quit, "the letters work again");
}

#[test]
fn enter_alone_switches_no_account() {
    let limits = json!([{"window": "five_hour", "utilization": 42}]);
    let accounts = json!([{"id": "default", "name": "Default", "limits": limits}]);
    let some = || Some("other".to_owned());
    for (provider_id, ssh_host, has_gauge) in
        [(None, None, true), (some(), None, false), (None, some(), false)]
    {
        let row = Row { provider_id, ssh_host, ..row(1, "shop", "One", Activity::Idle) };
        let mut scene = Scene::new(100, 30, vec![row]);
        scene.app.on_roster_update(RosterUpdate::Limits(from_value(accounts.clone()).unwrap()));
        assert_eq!(scene.screen().contains("42%"), has_gauge);
        scene.type_in("a");
        assert!(scene.screen().contains("· now"));
        scene.type_in("\n");
        assert!(scene.machine_tasks().is_empty());
    }
}

#[test]
fn a_failure_shows_when_the_conversation_does_not() {
    let mut scene = Scene::new(60, 15, vec![row(1, "shop", "One", Activity::Idle)]);
    scene.type_in("s");
    scene.answer(Err(ErrorCode::HostUnreachable.because("it may still run").into()));
    assert!(scene.screen().contains("it may still run"));
}

#[test]
fn a_recap_is_awaited_where_it_will_show() {
    let mut scene = Scene::new(60, 15, vec![row(1, "shop", "One", Activity::Idle)]);
    scene.type_in("w");
    scene.answer(Ok(TaskOutput::Nothing));
    assert!(scene.attached() == Some(1) && !scene.screen().contains("Asking for a recap"));
}

#[test]
fn what_is_typed_for_a_session_that_has_been_removed_reaches_no_other() {
    let mut scene = Scene::talking(100, 20, json!({}));
    scene.type_in("half a thought");
    scene
        .app
        .on_session_update(Err(ErrorCode::NoSuchSession.because("gone").into()), scene.clock.now);
    scene.type_in(" says xy q\n");
    assert!(scene.machine_tasks().is_empty() && !scene.app.quit);
    assert!(scene.screen().contains("That session has been removed"));
    scene.type_in("\x1bn");
    assert!(scene.screen().contains("half a thought"));
}

#[test]
fn someone_who_presses_escape_twice_to_leave_sends_no_prompt() {
    let mut scene = Scene::talking(100, 20, json!({}));
    scene.wait(5);
    scene.type_in("\x1b\x1b");
    let undo = Command::Undo { before: 1, only: None, redo: false, version: None };
    let preview = Reply { lines: Vec::new(), proposal: Some(undo), draft: None };
    scene.answer(Ok(TaskOutput::Reply(preview)));
    assert!(scene.screen().contains("Press y to go ahead"));
    scene.type_in("/three\n");
    assert_eq!(scene.commands(), []);
}

#[test]
fn a_step_of_a_request_is_shown_only_until_the_request_ends() {
    let mut scene = Scene::new(100, 20, rows());
    scene.app.on_progress(Some("restoring the files".into()));
    assert!(scene.screen().contains("restoring the files"));
    scene.app.on_progress(None);
    assert!(!scene.screen().contains("restoring the files"));
}
