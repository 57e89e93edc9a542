//! Presents the agent's questions as one form. An editor that cannot show forms gets permission
//! dialogs instead, with a button for each possible answer.

use std::collections::BTreeMap;

use canopy_wire::acp::{Content, OptionKind, RequestOption, ToolCall, ToolContent};
use canopy_wire::event::{Choice, Question, Request};
use serde_json::{Map, Value, json};

const DONE: &str = "done";
const DECLINE: &str = "decline";

fn field(place: usize) -> String {
    format!("question_{place}")
}

fn free_text_field(place: usize) -> String {
    format!("question_{place}_other")
}

/// The params of `elicitation/create`.
pub fn form(request: &Request) -> Value {
    let is_form = request.tool_name == Request::FORM;
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (place, question) in request.choices.iter().enumerate() {
        let choice = |it: &Choice| json!({"const": it.label, "title": it.label, "description": it.description});
        let choices: Vec<_> = question.options.iter().map(choice).collect();
        let mut schema = match (choices.is_empty(), question.multi_select) {
            (true, _) => json!({"type": "string"}),
            (false, true) => json!({"type": "array", "items": {"anyOf": choices}}),
            (false, false) => json!({"type": "string", "oneOf": choices}),
        };
        schema["title"] = json!(question.question);
        properties.insert(field(place), schema);
        if !choices.is_empty() && !is_form {
            properties.insert(
                free_text_field(place),
                json!({"type": "string", "title": "Something else"}),
            );
        } else if !question.optional {
            required.push(field(place));
        }
    }
    json!({
        "mode": "form",
        "message": request.tool_call.title.as_deref().filter(|_| is_form).unwrap_or("The agent asks"),
        "toolCallId": (!is_form).then_some(&request.tool_call.tool_call_id),
        "requestedSchema": {"type": "object", "properties": properties, "required": required},
    })
}

/// Each question that the form's `content` answers, with its answer.
pub fn answers(request: &Request, content: &Value) -> BTreeMap<String, String> {
    let words = |value: &Value| -> Vec<String> {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let word = |it: &Value| it.as_str().map_or_else(|| it.to_string(), |it| it.trim().into());
        values.iter().filter(|it| !it.is_null()).map(word).filter(|it| !it.is_empty()).collect()
    };
    let answer = |(place, question): (usize, &Question)| {
        let (chosen, own) =
            (words(&content[field(place)]), words(&content[free_text_field(place)]));
        let all =
            if question.multi_select || own.is_empty() { [chosen, own].concat() } else { own };
        (!all.is_empty()).then(|| (question.question.clone(), all.join(", ")))
    };
    request.choices.iter().enumerate().filter_map(answer).collect()
}

pub enum Pick {
    /// The labels that were chosen, joined by commas. The string is empty if the question was skipped.
    Labels(String),
    Declined,
}

/// Asks one question without a form. A dialog returns only one option, so choosing several takes a dialog for each.
pub struct Picker<'a> {
    request: &'a Request,
    question: &'a Question,
    chosen: Vec<usize>,
}

impl<'a> Picker<'a> {
    pub fn new(request: &'a Request, question: &'a Question) -> Self {
        Self { request, question, chosen: Vec::new() }
    }

    /// The params of `session/request_permission`.
    pub fn dialog(&self) -> Value {
        let option = |id: &str, name: &str, kind| RequestOption {
            option_id: id.into(),
            name: name.into(),
            kind,
        };
        let allow = |id: &str, name: &str| option(id, name, OptionKind::AllowOnce);
        let left =
            self.question.options.iter().enumerate().filter(|(at, _)| !self.chosen.contains(at));
        let mut options: Vec<_> =
            left.map(|(at, it)| allow(&format!("choice-{at}"), &it.label)).collect();
        if !self.chosen.is_empty() {
            options.insert(0, allow(DONE, &format!("Done: {}", self.labels())));
        } else if self.question.optional {
            options.push(allow(DONE, "Skip"));
        }
        options.push(option(DECLINE, "Decline to answer", OptionKind::RejectOnce));
        let tool_call = ToolCall {
            tool_call_id: self.request.tool_call.tool_call_id.clone(),
            title: Some(self.question.question.clone()),
            content: vec![ToolContent::Content { content: Content::text(self.explanation()) }],
            ..ToolCall::default()
        };
        json!({"toolCall": tool_call, "options": options})
    }

    /// Records the option chosen in the last dialog. Returns `None` if another dialog must follow.
    pub fn choose(&mut self, option_id: &str) -> Option<Pick> {
        if option_id == DECLINE {
            return Some(Pick::Declined);
        }
        self.chosen
            .extend(option_id.strip_prefix("choice-").and_then(|at| at.parse::<usize>().ok()));
        let may_add = self.question.multi_select && self.chosen.len() < self.question.options.len();
        (option_id == DONE || !may_add).then(|| Pick::Labels(self.labels()))
    }

    fn labels(&self) -> String {
        let chosen = self.chosen.iter().filter_map(|at| self.question.options.get(*at));
        chosen.map(|choice| choice.label.as_str()).collect::<Vec<_>>().join(", ")
    }

    fn explanation(&self) -> String {
        let describe = |Choice { label, description }: &Choice| match description.as_str() {
            "" => format!("- {label}\n"),
            _ => format!("- {label}: {description}\n"),
        };
        let choices: String = self.question.options.iter().map(describe).collect();
        match (choices.is_empty(), self.question.multi_select) {
            (true, _) => format!(
                "This takes a typed answer: run `canopy answer {}`.",
                self.request.request_id
            ),
            (false, true) => choices + "\nChoose one at a time, then Done.",
            (false, false) => choices,
        }
    }
}
