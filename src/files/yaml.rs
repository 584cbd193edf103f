//! YAML as kubectl reads it. kubectl's parser is a port of libyaml, and so is the one whose events
//! are built into JSON here.

use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use foldhash::HashMap;
use libyaml_safer::{EventData as Event, Mark, Parser, ScalarStyle};
use serde_json::{Map, Value};

use super::text::Lines;
use super::{Dialect, FileError, Sink, scalar};

/// As much as serde_json reads.
const MAX_DEPTH: usize = 128;
/// Aliases may copy this many values, and one more for each byte that has been read.
const SPARE_COPIES: u64 = 500_000;
/// This much text counts as one more value.
const BYTES_PER_COPY: usize = 64;

pub(super) fn read(
    lines: Lines<impl BufRead>,
    dialect: Dialect,
    sink: &mut Sink,
) -> Result<(), FileError> {
    let mut text = BufReader::new(lines);
    let mut reader = Reader {
        parser: Parser::new(),
        place: None,
        anchors: HashMap::default(),
        copies: 0,
        dialect,
        sink,
    };
    reader.parser.set_input(&mut text);
    let Err(problem) = reader.documents() else {
        return Ok(());
    };
    let place = reader.place.map(|place| place.to_string());
    let lines = text.into_inner();
    let place = place.unwrap_or(format!("line {}", lines.count));
    Err(FileError::Yaml {
        may_be_json: lines.may_be_json,
        problem: format!("{place}: {problem}"),
    })
}

struct Reader<'a, 's, R> {
    parser: Parser<R>,
    /// Of the latest event or error. The library gives none for a bad character.
    place: Option<Mark>,
    anchors: HashMap<String, Value>,
    copies: u64,
    dialect: Dialect,
    sink: &'a mut Sink<'s>,
}

impl<R: BufRead> Reader<'_, '_, R> {
    fn documents(&mut self) -> Result<(), String> {
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(()),
                Event::StreamStart { .. } | Event::DocumentEnd { .. } => {}
                Event::DocumentStart { .. } => self.anchors.clear(),
                start => {
                    let document = self.value(start, 0, self.sink.splits_lists)?;
                    if !self.sink.end_document(document) {
                        return Ok(());
                    }
                }
            }
        }
    }

    fn next(&mut self) -> Result<Event, String> {
        // The library panics on a tag that is followed by a comma, as in `[!a, b]`.
        let event = unless_it_panics(|| self.parser.parse());
        let event = event
            .ok_or("text that starts with `!` must be in quotes")?
            .map_err(|error| {
                self.place = error.problem_mark();
                match error.context().zip(error.context_mark()) {
                    Some((context, start)) => format!("{} {context} from {start}", error.problem()),
                    None => error.problem().to_owned(),
                }
            })?;
        self.place = Some(event.start_mark);
        Ok(event.data)
    }

    /// If it is a sequence that `is_split`, its items go to the sink and it is left empty.
    fn value(&mut self, start: Event, depth: usize, is_split: bool) -> Result<Value, String> {
        check_depth(depth)?;
        let (anchor, value) = match start {
            Event::Alias { anchor } => {
                let problem =
                    "no anchor has this name; text that starts with `*` must be in quotes";
                let value = self.anchors.get(&anchor).cloned().ok_or(problem)?;
                return self.count_copy(&value, depth).map(|()| value);
            }
            Event::Scalar {
                anchor,
                tag,
                value,
                style,
                ..
            } => {
                let value = scalar::resolve(value, tag.as_deref(), style == ScalarStyle::Plain);
                (anchor, value?)
            }
            Event::SequenceStart { anchor, .. } => {
                let items = self.items(depth + 1, is_split && anchor.is_none())?;
                (anchor, items.into())
            }
            Event::MappingStart { anchor, .. } => (anchor, self.fields(depth + 1)?.into()),
            _ => return Err("expected a value".into()),
        };
        if let Some(anchor) = anchor {
            self.count_copy(&value, depth)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn items(&mut self, depth: usize, is_split: bool) -> Result<Vec<Value>, String> {
        let mut items = Vec::new();
        loop {
            let item = match self.next()? {
                Event::SequenceEnd => return Ok(items),
                start => self.value(start, depth, false)?,
            };
            if !is_split {
                items.push(item);
            } else if !self.sink.item(item) {
                return Err("nobody reads on".into());
            }
        }
    }

    /// Of two values for a key the later counts, even if a merge (`<<`) brings it.
    fn fields(&mut self, depth: usize) -> Result<Map<String, Value>, String> {
        let (mut fields, mut may_repeat) = (Map::new(), self.dialect == Dialect::Kubectl);
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Ok(fields),
                Event::Scalar {
                    value,
                    tag,
                    plain_implicit,
                    ..
                } if value == "<<"
                    && (plain_implicit
                        || tag.as_ref().is_some_and(|it| it.ends_with(":merge"))) =>
                {
                    self.merge(&mut fields, depth)?;
                    may_repeat = true;
                    continue;
                }
                start => match self.value(start, depth, false)? {
                    Value::String(key) => key,
                    Value::Bool(key) => key.to_string(),
                    key @ Value::Number(_) => super::sink::json_of(key),
                    _ => return Err("a key must be text or a number".into()),
                },
            };
            if !may_repeat && fields.contains_key(&key) {
                return Err(format!("duplicate key `{key}`"));
            }
            let is_split = depth == 1 && self.sink.starts_items(&key, &fields);
            let start = self.next()?;
            fields.insert(key, self.value(start, depth, is_split)?);
        }
    }

    fn merge(&mut self, fields: &mut Map<String, Value>, depth: usize) -> Result<(), String> {
        let start = self.next()?;
        let sources = match self.value(start, depth, false)? {
            Value::Array(sources) => sources,
            source => vec![source],
        };
        // The first of a list counts most.
        for source in sources.into_iter().rev() {
            let Value::Object(source) = source else {
                return Err("`<<` takes a mapping, or a list of mappings".into());
            };
            fields.extend(source);
        }
        Ok(())
    }

    fn count_copy(&mut self, value: &Value, depth: usize) -> Result<(), String> {
        check_depth(depth)?;
        self.copies += 1 + (value.as_str().map_or(0, str::len) / BYTES_PER_COPY) as u64;
        if self.copies > SPARE_COPIES + self.place.unwrap_or_default().index {
            return Err(format!("its aliases copy more than {SPARE_COPIES} values"));
        }
        for (key, field) in value.as_object().into_iter().flatten() {
            self.copies += 1 + (key.len() / BYTES_PER_COPY) as u64;
            self.count_copy(field, depth + 1)?;
        }
        let mut items = value.as_array().into_iter().flatten();
        items.try_for_each(|item| self.count_copy(item, depth + 1))
    }
}

fn check_depth(depth: usize) -> Result<(), String> {
    match depth {
        ..MAX_DEPTH => Ok(()),
        _ => Err(format!("it is nested more than {MAX_DEPTH} deep")),
    }
}

/// Prints no report of the panic, since the fault is in the input.
fn unless_it_panics<T>(work: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_EXPECTED.get() {
                report(panic);
            }
        }));
    });
    IS_EXPECTED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_EXPECTED.set(false);
    result.ok()
}
