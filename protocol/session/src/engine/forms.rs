//! Elicitations, which have the same format in MCP and ACP. An elicitation's form is a flat JSON schema. This
//! module turns the form into questions, and their answers into the reply's content.

use std::collections::BTreeMap;

use canopy_wire::acp::{OptionKind, RequestOption, ToolCall, ToolKind, ToolStatus};
use canopy_wire::choices::Answer;
use canopy_wire::event::{Choice, Question, Request, RequestKind};
use canopy_wire::{ErrorCode, Refusal};
use serde_json::{Map, Value, json};

use super::loose::{items, owned, text};

pub const ALLOW: &str = "allow";
pub const DENY: &str = "deny";

const TOOL_NAME: &str = Request::FORM;
const YES: &str = "Yes";
const NO: &str = "No";

struct Field<'a> {
    name: &'a str,
    schema: &'a Value,
    question: String,
    /// Each label with the value that it stands for.
    options: Vec<(String, Value)>,
}

pub fn options_of_question() -> Vec<RequestOption> {
    vec![
        RequestOption::new(ALLOW, "Answer", OptionKind::AllowOnce),
        RequestOption::new(DENY, "Decline", OptionKind::RejectOnce),
    ]
}

/// Builds the request for an elicitation, which has either a `url` to visit or a `form` to fill in.
pub fn request(id: &str, message: &str, url: &str, form: &Value) -> Request {
    Request {
        request_id: String::new(),
        kind: RequestKind::Question,
        tool_name: TOOL_NAME.into(),
        default_to_no: false,
        tool_call: ToolCall {
            tool_call_id: id.into(),
            title: Some(format!("{message} {url}").trim_end().into()),
            kind: Some(ToolKind::Other),
            status: Some(ToolStatus::Pending),
            raw_input: Some(json!({"message": message, "requestedSchema": form})),
            ..ToolCall::default()
        },
        options: options_of_question(),
        choices: questions(form),
    }
}

pub fn is_form(request: &Request) -> bool {
    request.kind == RequestKind::Question && request.tool_name == TOOL_NAME
}

pub fn reply(request: &Request, answer: &Answer) -> Result<Value, Refusal> {
    Ok(match &request.tool_call.raw_input {
        Some(input) if answer.option_id == ALLOW => {
            json!({"action": "accept", "content": content(&input["requestedSchema"], &answer.answers)?})
        }
        _ => json!({"action": "decline"}),
    })
}

fn questions(form: &Value) -> Vec<Question> {
    let question = |field: Field| Question {
        header: field.name.into(),
        multi_select: field.schema["type"] == "array",
        optional: !items(&form["required"]).iter().any(|name| name == field.name),
        options: field
            .options
            .into_iter()
            .map(|(label, _)| Choice { label, description: String::new() })
            .collect(),
        question: field.question,
    };
    fields(form).into_iter().map(question).collect()
}

/// Converts answers into the form's values. Each is validated here, because the agent does not check them.
fn content(
    form: &Value,
    answers: &BTreeMap<String, String>,
) -> Result<Map<String, Value>, Refusal> {
    let mut content = Map::new();
    for field in fields(form) {
        let Some(answer) = answers.get(&field.question).filter(|answer| !answer.trim().is_empty())
        else {
            continue;
        };
        let value = field.value_of(answer).ok_or_else(|| {
            let labels: Vec<&str> = field.options.iter().map(|(label, _)| label.as_str()).collect();
            let expected = if labels.is_empty() {
                format!("a value of type {}", field.schema["type"])
            } else {
                labels.join(" or ")
            };
            ErrorCode::InvalidAnswer.because(format!("{:?} takes {expected}", field.question))
        })?;
        content.insert(field.name.into(), value);
    }
    Ok(content)
}

fn fields(form: &Value) -> Vec<Field<'_>> {
    let mut asked = std::collections::HashSet::new();
    let field = |(name, schema): (_, _)| {
        let (name, schema): (&String, &Value) = (name, schema);
        let wording = owned(&schema["title"])
            .or_else(|| owned(&schema["description"]))
            .unwrap_or_else(|| name.clone());
        // Answers are keyed by their question, so no two may read the same.
        let question =
            if asked.insert(wording.clone()) { wording } else { format!("{wording} ({name})") };
        Field { name, schema, question, options: options(schema.get("items").unwrap_or(schema)) }
    };
    form["properties"].as_object().into_iter().flatten().map(field).collect()
}

fn options(schema: &Value) -> Vec<(String, Value)> {
    if schema["type"] == "boolean" {
        return vec![(YES.into(), true.into()), (NO.into(), false.into())];
    }
    let label = |title: &Value, value: &Value| {
        owned(title).or_else(|| owned(value)).unwrap_or_else(|| value.to_string())
    };
    let listed = items(&schema["enum"])
        .iter()
        .enumerate()
        .map(|(at, value)| (&schema["enumNames"][at], value));
    let titled = items(&schema["oneOf"])
        .iter()
        .chain(items(&schema["anyOf"]))
        .map(|it| (&it["title"], &it["const"]));
    listed.chain(titled).map(|(title, value)| (label(title, value), value.clone())).collect()
}

impl Field<'_> {
    fn value_of(&self, answer: &str) -> Option<Value> {
        let pick = |answer: &str| {
            let same = |(label, value): &&(String, Value)| {
                label.eq_ignore_ascii_case(answer.trim())
                    || value.to_string().trim_matches('"') == answer.trim()
            };
            self.options.iter().find(same).map(|(_, value)| value.clone())
        };
        match text(&self.schema["type"]) {
            "array" => pick(answer)
                .map(|one| [one].into())
                .or_else(|| answer.split(", ").map(pick).collect()),
            _ if !self.options.is_empty() => pick(answer),
            "integer" => answer.trim().parse::<i64>().ok().map(Into::into),
            "number" => serde_json::Number::from_f64(answer.trim().parse().ok()?).map(Into::into),
            _ => Some(answer.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_become_values_of_the_form_s_types() {
        let form = json!({"required": ["colour"], "properties": {
            "colour": {"type": "string", "title": "Colour", "oneOf": [{"const": "r", "title": "Red"}]},
            "count": {"type": "integer"},
            "sure": {"type": "boolean"},
            "tags": {"type": "array", "items": {"enum": ["a", "b"]}},
        }});
        let asked: Vec<_> = questions(&form)
            .into_iter()
            .map(|it| (it.question, it.optional, it.options.len()))
            .collect();
        assert_eq!(asked[..2], [("Colour".into(), false, 1), ("count".into(), true, 0)]);

        let answer = |pairs: &[(&str, &str)]| {
            content(&form, &pairs.iter().map(|&(q, a)| (q.into(), a.into())).collect())
        };
        let filled =
            answer(&[("Colour", "Red"), ("count", "2"), ("sure", "yes"), ("tags", "a, b")])
                .unwrap();
        assert_eq!(
            Value::from(filled),
            json!({"colour": "r", "count": 2, "sure": true, "tags": ["a", "b"]})
        );
        assert_eq!(answer(&[("Colour", "Blue")]).unwrap_err().message, "\"Colour\" takes Red");
        assert_eq!(answer(&[("count", "two")]).unwrap_err().code, ErrorCode::InvalidAnswer);
    }
}
