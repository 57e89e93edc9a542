//! Shows a session's open requests as dialogs in the editor. Only a choice that the user made
//! counts as an answer: otherwise the request stays open, for this and every other client.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use canopy_wire::ErrorCode;
use canopy_wire::event::{Question, Request, Severity};
use canopy_wire::verbs::AnswerRequest;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::editor::DialogError;
use super::questions::{self, Pick, Picker};
use super::tab::Tab;

/// How many times a form is shown while its answers are invalid. There is a limit because a program
/// that fills in the form could repeat its mistake forever.
const TRIES: usize = 3;

/// The dialogs' tasks, by request id. A dismissed dialog keeps its entry, so that it is not shown
/// again.
#[derive(Default)]
pub struct Dialogs(RefCell<HashMap<String, AbortOnDropHandle<()>>>);

impl Dialogs {
    pub fn open(&self, tab: &Rc<Tab>, request: Arc<Request>) {
        self.0.borrow_mut().entry(request.request_id.clone()).or_insert_with(|| {
            let dialog = Dialog { tab: tab.clone(), request };
            AbortOnDropHandle::new(tab.shared.tasks.spawn_local(dialog.run()))
        });
    }

    pub async fn withdraw(&self, tab: &Tab, request_id: &str) {
        self.0.borrow().get(request_id).inspect(|task| task.abort());
        tab.shared.editor.withdraw(request_id).await;
        self.0.borrow_mut().remove(request_id);
    }

    pub async fn withdraw_all(&self, tab: &Tab) {
        self.withdraw_all_except(tab, &[]).await;
    }

    pub async fn sync_with(&self, tab: &Rc<Tab>, open: &[Arc<Request>]) {
        self.withdraw_all_except(tab, open).await;
        open.iter().for_each(|request| self.open(tab, request.clone()));
    }

    async fn withdraw_all_except(&self, tab: &Tab, kept: &[Arc<Request>]) {
        let known: Vec<String> = self.0.borrow().keys().cloned().collect();
        for id in known.iter().filter(|id| !kept.iter().any(|it| it.request_id == **id)) {
            self.withdraw(tab, id).await;
        }
    }
}

struct Dialog {
    tab: Rc<Tab>,
    request: Arc<Request>,
}

enum UserChoice {
    Option(String),
    Answers(BTreeMap<String, String>),
    Declined,
}

impl Dialog {
    async fn run(self) {
        for tries_left in (0..TRIES).rev() {
            let Some(answer) =
                self.present().await.and_then(|user_choice| self.answer(user_choice))
            else {
                return;
            };
            let Err(error) = self.tab.shared.call(&answer).await else { return };
            let code = error.code();
            if matches!(code, Some(ErrorCode::AlreadyAnswered | ErrorCode::RequestWithdrawn)) {
                return;
            }
            let again = tries_left > 0 && code == Some(ErrorCode::InvalidAnswer);
            let next = if again { "" } else { "; `canopy requests` lists what still waits" };
            self.tab
                .show_notice(
                    Severity::Warning,
                    &format!("that answer was not taken: {error}{next}"),
                )
                .await;
            if !again {
                return;
            }
        }
    }

    async fn present(&self) -> Option<UserChoice> {
        let request = &*self.request;
        if request.choices.is_empty() {
            let params = json!({"toolCall": request.tool_call, "options": request.options});
            return self.choose(params).await.map(UserChoice::Option);
        }
        if self.tab.shared.editor.can("/elicitation/form") {
            match self.ask("elicitation/create", questions::form(request)).await {
                Ok(reply) if reply["action"] == "accept" => {
                    return Some(UserChoice::Answers(questions::answers(
                        request,
                        &reply["content"],
                    )));
                }
                Ok(reply) if reply["action"] == "decline" => return Some(UserChoice::Declined),
                Ok(_) | Err(DialogError::Gone) => return None,
                // The editor cannot draw this form, so fall back to buttons.
                Err(DialogError::Failed) => {}
            }
        }
        let mut answers = BTreeMap::new();
        for question in request.choices.iter().filter(|it| !it.optional || !it.options.is_empty()) {
            match self.pick(question).await? {
                Pick::Labels(labels) if labels.is_empty() => {}
                Pick::Labels(labels) => drop(answers.insert(question.question.clone(), labels)),
                Pick::Declined => return Some(UserChoice::Declined),
            }
        }
        Some(UserChoice::Answers(answers))
    }

    async fn pick(&self, question: &Question) -> Option<Pick> {
        let mut picker = Picker::new(&self.request, question);
        loop {
            let option_id = self.choose(picker.dialog()).await?;
            if let Some(pick) = picker.choose(&option_id) {
                return Some(pick);
            }
        }
    }

    /// Shows the options in `params`, and returns the id of the one that the user selected, if any.
    async fn choose(&self, params: Value) -> Option<String> {
        let offered = params["options"].as_array()?.clone();
        let reply = self.ask("session/request_permission", params).await.ok()?;
        let outcome = Some(&reply["outcome"]).filter(|it| it["outcome"] == "selected")?;
        let option = offered.iter().find(|it| it["optionId"] == outcome["optionId"])?;
        option["optionId"].as_str().map(Into::into)
    }

    async fn ask(&self, method: &str, mut params: Value) -> Result<Value, DialogError> {
        params["sessionId"] = json!(self.tab.key);
        self.tab.shared.editor.ask(&self.request.request_id, method, params).await
    }

    fn answer(&self, user_choice: UserChoice) -> Option<AnswerRequest> {
        let option = |allows| {
            let found = self.request.options.iter().find(|it| it.kind.allows() == allows);
            found.map(|option| option.option_id.clone())
        };
        let (option_id, answers) = match user_choice {
            UserChoice::Option(option_id) => (option_id, BTreeMap::new()),
            UserChoice::Answers(answers) => (option(true)?, answers),
            UserChoice::Declined => (option(false)?, BTreeMap::new()),
        };
        Some(AnswerRequest {
            session: self.tab.key.into(),
            request_id: self.request.request_id.clone(),
            option_id,
            answers,
            message: None,
            answer_id: Some(Uuid::new_v4().to_string()),
        })
    }
}
