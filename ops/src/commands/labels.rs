//! Matches the words of `canopy answer` to a request's questions.

use std::collections::BTreeMap;

use canopy_wire::event::Question;

/// Returns the answer to each question. A word of the form `QUESTION=ANSWER` answers that question, and the other words
/// answer the remaining questions in order.
pub fn answers(
    questions: &[Question],
    words: &[String],
) -> Result<BTreeMap<String, String>, String> {
    let mut answers = BTreeMap::new();
    let mut unnamed = Vec::new();
    for word in words {
        match questions.iter().find_map(|question| Some((question, addressed_to(question, word)?)))
        {
            Some((question, _)) if answers.contains_key(&question.question) => {
                return Err(format!(
                    "{:?} is answered twice; give it one answer",
                    question.question
                ));
            }
            Some((question, text)) => {
                drop(answers.insert(question.question.clone(), label(question, text)?))
            }
            None => unnamed.push(word),
        }
    }
    let mut unnamed = unnamed.into_iter();
    for question in questions {
        if !answers.contains_key(&question.question) {
            let text = unnamed.next().map_or(Ok(String::new()), |word| label(question, word))?;
            answers.insert(question.question.clone(), text);
        }
        if !question.optional && answers[&question.question].is_empty() {
            return Err(format!(
                "{:?} has no answer; give one for each question",
                question.question
            ));
        }
    }
    answers.retain(|_, text| !text.is_empty());
    match unnamed.next() {
        Some(extra) => Err(format!(
            "{extra:?} is one answer too many; put quotes round an answer of several words"
        )),
        None => Ok(answers),
    }
}

/// If `word` is `QUESTION=ANSWER` for this question or its header, returns the answer.
fn addressed_to<'a>(question: &Question, word: &'a str) -> Option<&'a str> {
    let names = [&question.question, &question.header].into_iter().filter(|name| !name.is_empty());
    names
        .filter_map(|name| word.strip_prefix(name.as_str()))
        .find_map(|rest| rest.strip_prefix('='))
}

/// Turns the options' numbers in `text` into their labels. Any other text is kept as the user's own answer.
fn label(question: &Question, text: &str) -> Result<String, String> {
    let text = text.trim();
    let parts = if question.multi_select && by_label(question, text).is_none() {
        text.split(',').collect()
    } else {
        vec![text]
    };
    let labels = parts.into_iter().map(str::trim).map(|part| {
        match (by_label(question, part), part.parse::<usize>()) {
            (Some(label), _) => Ok(label),
            // A number beyond the options is a literal answer, such as a port.
            (None, Ok(number))
                if !question.options.is_empty() && number <= question.options.len().max(9) =>
            {
                let option = question
                    .options
                    .get(number.wrapping_sub(1))
                    .map(|option| option.label.as_str());
                option.ok_or_else(|| {
                    format!(
                        "there is no option {number}; pick from 1 to {}",
                        question.options.len()
                    )
                })
            }
            (None, _) => Ok(part),
        }
    });
    Ok(labels.collect::<Result<Vec<_>, _>>()?.join(", "))
}

fn by_label<'a>(question: &'a Question, text: &str) -> Option<&'a str> {
    let mut labels = question.options.iter().map(|option| option.label.as_str());
    labels
        .clone()
        .find(|label| *label == text)
        .or_else(|| labels.find(|label| label.eq_ignore_ascii_case(text)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answer(words: &[&str]) -> Result<Vec<String>, String> {
        let questions = json!([
            {"question": "Colour?", "header": "Hue", "options": [{"label": "Red"}, {"label": "Blue"}]},
            {"question": "Sizes?", "multiSelect": true, "options": [{"label": "8"}, {"label": "1"}, {"label": "XL"}]},
            {"question": "Years?", "optional": true},
        ]);
        let words: Vec<String> = words.iter().map(|word| (*word).into()).collect();
        answers(&serde_json::from_value::<Vec<Question>>(questions).unwrap(), &words)
            .map(|it| it.into_values().collect())
    }

    #[test]
    fn an_answer_is_a_label_a_number_or_free_text() {
        assert_eq!(answer(&["blue", "3, 1"]).unwrap(), ["Blue", "XL, 1"]);
        assert_eq!(answer(&["a=b", "8", "42"]).unwrap(), ["a=b", "8", "42"]);
        assert_eq!(answer(&["xl", "Hue=1"]).unwrap(), ["Red", "XL"]);
        assert_eq!(answer(&["Sizes?=3", "Colour?=teal, or so"]).unwrap(), ["teal, or so", "XL"]);
    }

    #[test]
    fn mistakes_are_refused() {
        for words in [
            &["Red"][..],
            &["3", "XL"],
            &["0", "XL"],
            &["Red", "XL", "1", "2"],
            &["Hue=1", "Hue=2", "XL"],
        ] {
            assert!(answer(words).is_err(), "{words:?}");
        }
    }
}
