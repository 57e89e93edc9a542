//! Amounts of money. The wire has US dollars, and the daemon counts in whole millionths so that sums are exact.

/// Millionths of a US dollar.
pub type Micros = u64;

const MOST_DOLLARS: f64 = 1e6;
const EXAMPLE: &str = "give an amount in US dollars, such as 5 or 0.50";

pub fn to_dollars(micros: Micros) -> f64 {
    micros as f64 / 1e6
}

pub fn to_micros(dollars: f64) -> Micros {
    (dollars * 1e6).round() as Micros
}

/// Formats an amount for people. An amount that would round to zero is shown as `<$0.01`.
pub fn format(dollars: f64) -> String {
    if dollars > 0.0 && dollars < 0.005 { "<$0.01".into() } else { format!("${dollars:.2}") }
}

/// Checks that `dollars` can be a budget. The error is a message for the user.
pub fn check_budget(dollars: f64) -> Result<Micros, String> {
    match to_micros(dollars) {
        0 => Err(format!("a budget must be above zero; {EXAMPLE}")),
        _ if dollars > MOST_DOLLARS => {
            Err(format!("a budget is at most ${MOST_DOLLARS}; {EXAMPLE}"))
        }
        micros => Ok(micros),
    }
}

/// Reads a budget as people type it, such as `5`, `$0.50` or `12 USD`.
pub fn parse_budget(text: &str) -> Result<Micros, String> {
    let lower = text.to_lowercase();
    let number = lower.trim().trim_end_matches("usd").trim_matches(['$', ' ']);
    match number.parse() {
        Ok(dollars) => check_budget(dollars),
        Err(_) if number.contains(',') => Err(format!(
            "a comma can mean cents or thousands, so use a point or nothing; {EXAMPLE}"
        )),
        Err(_) => Err(format!("{text:?} is not an amount; {EXAMPLE}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_read_as_people_type_it() {
        for text in ["0.5", ".50", "$0.50", " 0.5$ ", "0.5 USD"] {
            assert_eq!(parse_budget(text), Ok(500_000), "{text}");
        }
        for (text, cause) in [
            ("0", "above zero"),
            ("-5", "above zero"),
            ("nan", "above zero"),
            ("inf", "at most"),
            ("1,500", "comma"),
            ("€5", "not an amount"),
            ("", "not an amount"),
        ] {
            let refusal = parse_budget(text).unwrap_err();
            assert!(refusal.contains(cause) && refusal.contains("such as 5"), "{text}: {refusal}");
        }
    }
}
