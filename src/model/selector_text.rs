//! Label selectors in the syntax of `kubectl -l`.

use std::str::FromStr;

use super::selector::{RequirementSpec, SelectorSpec};
use super::{Selector, Sym};

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_set = false;
        let parts = text.split(|letter| {
            in_set = letter == '(' || (in_set && letter != ')');
            letter == ',' && !in_set
        });
        let read = |part: &str| {
            requirement(part.trim()).ok_or_else(|| {
                format!("`{part}` is not like key=value, key!=value, key in (a,b), key or !key")
            })
        };
        let spec = SelectorSpec {
            match_expressions: parts.map(read).collect::<Result<_, _>>()?,
            ..SelectorSpec::default()
        };
        Self::try_from(spec).map_err(|error| error.to_string())
    }
}

fn requirement(text: &str) -> Option<RequirementSpec> {
    let (key, operator, values) = if let Some((head, set)) = text.split_once('(') {
        let (key, operator) = match head.trim_end().rsplit_once(' ')? {
            (key, "in") => (key, "In"),
            (key, "notin") => (key, "NotIn"),
            _ => return None,
        };
        (key, operator, set.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = text.split_once("!=") {
        (key, "NotIn", vec![value])
    } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
        (key, "In", vec![value])
    } else if let Some(key) = text.strip_prefix('!') {
        (key, "DoesNotExist", Vec::new())
    } else {
        (text, "Exists", Vec::new())
    };
    let word = |text: &str| {
        let is_allowed = |letter: char| letter.is_alphanumeric() || "-_./".contains(letter);
        let text = text.trim();
        text.chars().all(is_allowed).then(|| Sym::new(text))
    };
    Some(RequirementSpec {
        key: Sym::non_empty(word(key))?,
        operator: operator.to_owned(),
        values: values.into_iter().map(word).collect::<Option<_>>()?,
    })
}

#[cfg(test)]
#[test]
fn reads_what_kubectl_does() {
    let read = |text: &str| {
        text.parse::<Selector>()
            .map(|selector| selector.to_string())
    };
    assert_eq!(
        read("a==1, b != 2,c in (x, y),d notin(z),e,!f").unwrap(),
        "a=1,b notin (2),c in (x,y),d notin (z),e,!f"
    );
    for bad in ["", "a=1,", "a in (x", "a within (x)", "=1", "a=b=c"] {
        assert!(read(bad).is_err(), "{bad}");
    }
}
