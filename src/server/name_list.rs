//! A short cut through the node names that make up most of a request. It takes a third of the time
//! that a JSON parser does, and leaves to the parser whatever kube-scheduler would not have written.

use super::body::{MAX_ENTRIES, count_bytes};

const OPENING: &str = r#","NodeNames":["#;
const CLOSING: &str = "]}";

/// The same request with an empty list, and the names that it had.
pub fn split_off<'a, Name: From<&'a str>>(
    json: &'a str,
    most_other_bytes: usize,
) -> Option<(String, Vec<Name>)> {
    let open = json.trim_end_matches('\n').strip_suffix(CLOSING)?;
    let (head, list) = open.split_at(memchr::memrchr(b'[', open.as_bytes())? + 1);
    if !head.ends_with(OPENING) || head.len() > most_other_bytes {
        return None;
    }
    let special = count_bytes(list, |byte| {
        (byte == b'"') | (byte == b'\\') | (byte < b' ')
    });
    let (mut names, mut start) = (Vec::with_capacity(MAX_ENTRIES.min(special / 2)), 0);
    for end in memchr::memchr_iter(b',', list.as_bytes()).chain([list.len()]) {
        let [b'"', .., b'"'] = list.as_bytes()[start..end] else {
            return None;
        };
        names.push(list[start + 1..end - 1].into());
        start = end + 1;
    }
    // The quotes around each name must be all that is special.
    (special == 2 * names.len()).then(|| (format!("{head}{CLOSING}"), names))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const REQUEST: &str = r#"{"Pod":{"a":["b"]},"Nodes":null,"NodeNames":["n-1","","né"]}"#;

    #[test]
    fn a_request_of_kube_schedulers_is_split() {
        let rest = r#"{"Pod":{"a":["b"]},"Nodes":null,"NodeNames":[]}"#.to_owned();
        assert_eq!(split_off(REQUEST, 99), Some((rest, vec!["n-1", "", "né"])));
        assert_eq!(split_off::<&str>(REQUEST, 20), None);
    }

    #[test]
    fn whatever_is_split_reads_as_the_parser_reads_it() {
        let letters: Vec<_> = "\"\\,[]{}: \nu0é".chars().collect();
        let (mut rng, mut split) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let mut text: Vec<_> = REQUEST.chars().collect();
            for _ in 0..rng.usize(1..4) {
                let (place, added) = (rng.usize(..text.len()), rng.usize(..2));
                let added: Vec<_> = (0..added).filter_map(|_| rng.choice(&letters)).collect();
                text.splice(place..place + rng.usize(..2), added.into_iter().copied());
            }
            let text = String::from_iter(text);
            let Some((rest, names)) = split_off::<&str>(&text, 99) else {
                continue;
            };
            let rejoined = serde_json::from_str(&rest).ok().map(|mut request: Value| {
                request["NodeNames"] = json!(names);
                request
            });
            assert_eq!(rejoined, serde_json::from_str(&text).ok(), "{text}");
            split += 1;
        }
        assert!(split > 1000, "only {split} were split");
    }
}
