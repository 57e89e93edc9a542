//! The agent's open requests. The latest closed ones are kept too, to explain why a late answer is refused.

use std::collections::VecDeque;
use std::sync::Arc;

use canopy_wire::choices::Answer;
use canopy_wire::event::{Answerer, AnswererKind, Event, Request};
use canopy_wire::{ErrorCode, Millis, Refusal};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Step;

const CLOSED_KEPT: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Requests {
    pub open: Vec<OpenRequest>,
    closed: Arc<VecDeque<(String, CloseReason)>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct OpenRequest {
    pub handle: String,
    pub request: Arc<Request>,
    pub since: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum CloseReason {
    Answered { option_id: String, answer_id: Option<String> },
    AnsweredInTerminal,
    Withdrawn { why: String },
}

impl Requests {
    pub fn ask(&mut self, key: Uuid, handle: String, mut request: Request, step: &mut Step) {
        if self.open.iter().any(|open| open.handle == handle) {
            return;
        }
        // An agent's request ids restart with its process. canopy's must be unique across all sessions.
        let hash = xxhash_rust::xxh3::xxh3_64_with_seed(key.as_bytes(), step.record.seq);
        request.request_id = format!("{}{:010x}", Request::ID_PREFIX, hash >> 24);
        let request = Arc::new(request);
        step.events.push(Event::Request(request.clone()));
        self.open.push(OpenRequest { handle, request, since: step.record.at });
    }

    pub fn knows(&self, request_id: &str) -> bool {
        self.open.iter().any(|open| open.request.request_id == request_id)
            || self.closed.iter().any(|(id, _)| id == request_id)
    }

    /// Checks `answer`, and returns the request that it would close. Returns `None` if an answer with the same
    /// `answer_id` has already closed it.
    pub fn check(
        &self,
        request_id: &str,
        answer: &Answer,
        answer_id: Option<&str>,
    ) -> Result<Option<&OpenRequest>, Refusal> {
        if let Some(open) = self.open.iter().find(|open| open.request.request_id == request_id) {
            return check_answer(&open.request, answer)
                .map(|()| Some(open))
                .map_err(|why| ErrorCode::InvalidAnswer.because(why));
        }
        match self.closed.iter().find(|(id, _)| id == request_id).map(|(_, reason)| reason) {
            Some(CloseReason::Answered { answer_id: Some(winner), .. })
                if Some(winner.as_str()) == answer_id =>
            {
                Ok(None)
            }
            Some(CloseReason::Answered { .. }) => Err(ErrorCode::AlreadyAnswered
                .because("that request was already answered; the session's history says how")),
            Some(CloseReason::AnsweredInTerminal) => Err(ErrorCode::AlreadyAnswered
                .because("that request was already answered, in the session's terminal")),
            Some(CloseReason::Withdrawn { why }) => Err(ErrorCode::RequestWithdrawn
                .because(format!("that request was withdrawn, because {why}"))),
            None => Err(ErrorCode::UnknownRequest
                .because("no such request; `canopy requests` lists those that wait")),
        }
    }

    pub fn answer(
        &mut self,
        request_id: &str,
        option_id: &str,
        answer_id: Option<String>,
        by: Option<Answerer>,
        step: &mut Step,
    ) -> Option<OpenRequest> {
        let open = self
            .open
            .remove(self.open.iter().position(|open| open.request.request_id == request_id)?);
        step.events.push(Event::Answered {
            request_id: request_id.into(),
            option_id: Some(option_id.into()),
            by,
        });
        self.close(&open, CloseReason::Answered { option_id: option_id.into(), answer_id });
        Some(open)
    }

    pub fn answered_in_terminal(
        &mut self,
        handle: &str,
        step: &mut Step,
    ) -> Option<(Arc<Request>, Answerer)> {
        let open = self.open.extract_if(.., |open| open.handle == handle).next()?;
        let by = Answerer { kind: AnswererKind::Terminal, name: None };
        step.events.push(Event::Answered {
            request_id: open.request.request_id.clone(),
            option_id: None,
            by: Some(by.clone()),
        });
        self.close(&open, CloseReason::AnsweredInTerminal);
        Some((open.request, by))
    }

    pub fn withdraw(&mut self, chosen: impl Fn(&OpenRequest) -> bool, why: &str, step: &mut Step) {
        for open in self.open.extract_if(.., |open| chosen(open)).collect::<Vec<_>>() {
            step.events.push(Event::Answered {
                request_id: open.request.request_id.clone(),
                option_id: None,
                by: None,
            });
            self.close(&open, CloseReason::Withdrawn { why: why.into() });
        }
    }

    fn close(&mut self, open: &OpenRequest, reason: CloseReason) {
        let closed = Arc::make_mut(&mut self.closed);
        closed.truncate(CLOSED_KEPT - 1);
        closed.push_front((open.request.request_id.clone(), reason));
    }
}

fn check_answer(request: &Request, answer: &Answer) -> Result<(), String> {
    let Some(option) = request.options.iter().find(|option| option.option_id == answer.option_id)
    else {
        let offered: Vec<_> =
            request.options.iter().map(|option| option.option_id.as_str()).collect();
        return Err(format!("that option was not offered; use one of {}", offered.join(", ")));
    };
    if !option.kind.allows() {
        return Ok(());
    }
    if let Some(stray) =
        answer.answers.keys().find(|key| !request.choices.iter().any(|it| it.question == **key))
    {
        return Err(format!(
            "{stray:?} was not asked; each key of `answers` is the text of a question"
        ));
    }
    let answered =
        |question: &str| answer.answers.get(question).is_some_and(|label| !label.trim().is_empty());
    match request.choices.iter().find(|choice| !choice.optional && !answered(&choice.question)) {
        Some(choice) => {
            Err(format!("{:?} needs an answer; give one with `canopy answer`", choice.question))
        }
        None => Ok(()),
    }
}
