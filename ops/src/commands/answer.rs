//! `canopy allow`, `deny` and `answer`.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use canopy_client::Control;
use canopy_terminal::popup::Popup;
use canopy_terminal::render::request::{details, questions, spelled};
use canopy_terminal::text::{Line, Tone};
use canopy_terminal::turn;
use canopy_wire::acp::{OptionKind, RequestOption};
use canopy_wire::choices::Answer;
use canopy_wire::event::Request;
use canopy_wire::verbs::{AnswerRequest, PendingRequests, SessionRef};

use super::labels;
use crate::exit::{Exit, usage};
use crate::{lookup, output};

#[derive(Debug, clap::Args)]
struct RequestArgs {
    /// Request ids from `canopy requests`, each optionally after its SESSION. A SESSION alone shows its request and asks you to confirm
    #[arg(value_name = "SESSION|REQUEST", required = true)]
    words: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub struct AllowArgs {
    #[command(flatten)]
    which: RequestArgs,
    /// Also allow similar requests from now on; `canopy requests` shows what that covers
    #[arg(long)]
    always: bool,
}

#[derive(Debug, clap::Args)]
pub struct DenyArgs {
    #[command(flatten)]
    which: RequestArgs,
    /// Tell the agent why, or what to do instead
    #[arg(short, long, value_name = "WHY")]
    message: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(
    override_usage = "canopy answer [SESSION] REQUEST <ANSWER>...\n       canopy answer SESSION"
)]
pub struct AnswerArgs {
    /// The request, then an answer to each question in order, or as QUESTION=ANSWER. An answer is an
    /// option's label or number, several with commas between, or your own words
    #[arg(value_name = "ANSWER", required = true, allow_negative_numbers = true)]
    words: Vec<String>,
}

pub async fn allow(args: AllowArgs, control: &mut Control) -> Result<Exit> {
    let found = args.which.find_all(control).await?;
    if let Some(question) = found.iter().map(|it| &it.request).find(|it| !it.choices.is_empty()) {
        output::tell_lines(&questions(question));
        bail!(usage(format!(
            "that is a question, which needs an answer; give it with `canopy answer {} ANSWER`",
            question.request_id
        )));
    }
    let kind = if args.always { OptionKind::AllowAlways } else { OptionKind::AllowOnce };
    answer_all(found, kind, Answer::default(), control).await
}

pub async fn deny(args: DenyArgs, control: &mut Control) -> Result<Exit> {
    let answer = Answer { message: args.message, ..Answer::default() };
    answer_all(args.which.find_all(control).await?, OptionKind::RejectOnce, answer, control).await
}

impl RequestArgs {
    /// Finds every request before any is answered, so that a mistake in one name answers nothing.
    async fn find_all(&self, control: &mut Control) -> Result<Vec<OpenRequest>> {
        let mut words = &self.words[..];
        let mut found = Vec::<OpenRequest>::new();
        while !words.is_empty() {
            let selector;
            (selector, words) = RequestSelector::split(words);
            let open = selector.find(control).await?;
            if !found.iter().any(|it| it.request == open.request) {
                found.push(open);
            }
        }
        Ok(found)
    }
}

/// Gives each request the same answer. If answering one fails, the others are still answered.
async fn answer_all(
    found: Vec<OpenRequest>,
    kind: OptionKind,
    answer: Answer,
    control: &mut Control,
) -> Result<Exit> {
    let is_one = found.len() == 1;
    let mut exit = Exit::DONE;
    for open in found {
        let id = open.request.request_id.clone();
        exit = exit.max(match open.answer_with(kind, answer.clone(), control).await {
            Err(error) if !is_one => {
                output::note(format!("{id} was not answered: {error}"));
                Exit::FAILED
            }
            outcome => outcome?,
        });
    }
    Ok(exit)
}

pub async fn answer(args: AnswerArgs, control: &mut Control) -> Result<Exit> {
    let (selector, words) = RequestSelector::split(&args.words);
    let found = selector.find(control).await?;
    let id = &found.request.request_id;
    if words.is_empty() && output::can_ask() {
        let Some(answer) = Popup::open(found.request.clone())?.answer().await? else {
            return Ok(Exit::CANCELLED);
        };
        return found.send(answer, control).await;
    }
    ensure!(
        !found.request.choices.is_empty(),
        usage(format!("that is not a question; use `canopy allow {id}` or `canopy deny {id}`"))
    );
    let answers = labels::answers(&found.request.choices, words).map_err(|mistake| {
        output::tell_lines(&questions(&found.request));
        usage(mistake)
    })?;
    found.answer_with(OptionKind::AllowOnce, Answer { answers, ..Answer::default() }, control).await
}

#[derive(Debug, PartialEq)]
struct RequestSelector<'a> {
    session: Option<&'a str>,
    request_id: Option<&'a str>,
}

impl<'a> RequestSelector<'a> {
    /// Splits `words` into the selector at their start and the words after it.
    fn split(words: &'a [String]) -> (Self, &'a [String]) {
        let is_request = |word: &&String| word.starts_with(Request::ID_PREFIX);
        let mut rest = words.iter().peekable();
        let session = rest.next_if(|word| !is_request(word)).map(String::as_str);
        let request_id = rest.next_if(is_request).map(String::as_str);
        (Self { session, request_id }, &words[words.len() - rest.len()..])
    }

    async fn find(self, control: &mut Control) -> Result<OpenRequest> {
        let session = match self.session {
            Some(session) => lookup::find(control, session).await?.key.into(),
            None => SessionRef::default(),
        };
        let pending = PendingRequests { session: session.clone(), machines: true };
        let open = control.call(&pending).await?.requests;
        let Some(id) = self.request_id else {
            let first = open.first().context("nothing in that session waits for an answer")?;
            // Without an id the user must confirm, because the session may by now be asking something else.
            let ids =
                open.iter().map(|it| it.request.request_id.as_str()).collect::<Vec<_>>().join(", ");
            ensure!(
                output::can_ask(),
                usage(format!(
                    "there is no terminal to confirm on, so give the request's id: {ids}"
                ))
            );
            return Ok(OpenRequest { session, request: first.request.clone(), named: false });
        };
        let mut named = open.iter().filter(|it| it.request.request_id == id);
        if let Some(pending) = named.next() {
            ensure!(
                named.next().is_none(),
                usage(format!(
                    "several machines list {id}; name its session too, as in MACHINE:SESSION {id}"
                ))
            );
            return Ok(OpenRequest {
                session: pending.key.into(),
                request: pending.request.clone(),
                named: true,
            });
        }
        // Send an answer with no option: it is always refused, and the refusal says what became of
        // the request.
        turn::answer(control, session, id.into(), Answer::default()).await?;
        bail!("{id} is not open; `canopy requests` lists those that are")
    }
}

struct OpenRequest {
    session: SessionRef,
    request: Arc<Request>,
    /// The request was named by its id, so the caller has seen it.
    named: bool,
}

impl OpenRequest {
    async fn answer_with(
        self,
        kind: OptionKind,
        answer: Answer,
        control: &mut Control,
    ) -> Result<Exit> {
        let RequestOption { option_id, name, .. } = self.option(kind)?.clone();
        if !self.named {
            let chosen =
                answer.answers.iter().map(|(question, label)| format!("  {question} {label}"));
            let chosen = chosen.map(|text| Line::new(Tone::Plain, spelled(&text)));
            output::tell_lines(
                &details(&self.request).into_iter().chain(chosen).collect::<Vec<_>>(),
            );
            if !output::confirm(&format!("{}?", spelled(&name)))? {
                output::note("nothing was answered; the request still waits");
                return Ok(Exit::FAILED);
            }
        }
        self.send(Answer { option_id, ..answer }, control).await
    }

    fn option(&self, kind: OptionKind) -> Result<&RequestOption> {
        self.request.options.iter().find(|option| option.kind == kind).with_context(|| match kind {
            _ if !self.request.options.iter().any(|option| option.kind.allows()) => {
                "this can be allowed only in the agent's own terminal, which `canopy claude SESSION` opens"
            }
            OptionKind::AllowAlways => "this request can only be allowed once; leave out --always",
            _ => "this request does not offer that answer; `canopy attach` shows its choices",
        })
    }

    async fn send(self, answer: Answer, control: &mut Control) -> Result<Exit> {
        let Answer { option_id, answers, message } = answer;
        let (session, request_id) = (self.session, self.request.request_id.clone());
        let answer_id = Some(uuid::Uuid::new_v4().to_string());
        let answer = AnswerRequest { session, request_id, option_id, answers, message, answer_id };
        if control.call(&answer).await?.held {
            output::note("its machine is offline; the relay holds the answer until it is back");
        }
        Ok(Exit::DONE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(line: &str, session: Option<&str>, request_id: Option<&str>, rest: &[&str]) {
        let words: Vec<String> = line.split(' ').map(Into::into).collect();
        let (selector, after) = RequestSelector::split(&words);
        assert_eq!(selector, RequestSelector { session, request_id });
        assert_eq!(after, rest);
    }

    #[test]
    fn a_request_is_told_from_a_session_by_its_prefix() {
        check("req-1", None, Some("req-1"), &[]);
        check("docs req-1 Red", Some("docs"), Some("req-1"), &["Red"]);
        check("docs Red", Some("docs"), None, &["Red"]);
        check("req-1 req-2", None, Some("req-1"), &["req-2"]);
    }
}
