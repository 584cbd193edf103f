//! Regular expressions. As in Go, `\w`, `\d` and `\s` are ASCII.

use std::fmt::Display;

use cel::common::types::{CelInt, CelList, CelString, INT_TYPE, STRING_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError};
use regex_lite::{Regex, RegexBuilder};

use super::{Declared, Outcome, arg, boolean, function, method, text};
use crate::cel::cost;

const LARGEST_COMPILED: usize = 64 << 10;
const COST_TO_COMPILE: usize = 100;

pub fn declare(env: &mut Env) -> Declared {
    let pair = [&STRING_TYPE; 2];
    function(env, "matches", &pair, matches)?;
    method(env, "matches", &pair, matches)?;
    method(env, "find", &pair, |args| {
        let found = pattern(&args)?.find(text(&args, 0)?);
        let found = found.map_or("", |found| found.as_str());
        Ok(CowVal::owned(CelString::from(found.to_owned())))
    })?;
    method(env, "findAll", &pair, find_all)?;
    let limited = [&STRING_TYPE, &STRING_TYPE, &INT_TYPE];
    method(env, "findAll", &limited, find_all)
}

fn matches<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    boolean(pattern(&args)?.is_match(text(&args, 0)?))
}

fn find_all<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let most = arg::<CelInt>(&args, 2).map_or(-1, |most| *most.inner());
    let found: Vec<Box<dyn Val>> = pattern(&args)?
        .find_iter(text(&args, 0)?)
        .take(usize::try_from(most).unwrap_or(usize::MAX))
        .map(|found| Box::new(CelString::from(found.as_str().to_owned())) as _)
        .collect();
    Ok(CowVal::owned(CelList::from(found)))
}

fn pattern(args: &[CowVal]) -> Result<Regex, ExecutionError> {
    let (subject, pattern) = (text(args, 0)?, text(args, 1)?);
    cost::charge((COST_TO_COMPILE + (1 + subject.len() / 10) * pattern.len()) as u64)?;
    let unusable =
        |why: &dyn Display| cost::gap(format!("cannot use the pattern {pattern:.100}: {why}"));
    // These compile, but Go takes `\<` and `\>` literally, and folds the case of any letter.
    if pattern.contains(r"\<") || pattern.contains(r"\>") {
        return Err(unusable(&r"write < and > without a backslash"));
    }
    if pattern.contains("(?") && !pattern.is_ascii() {
        return Err(unusable(&"flags work only on ASCII"));
    }
    let built = RegexBuilder::new(pattern)
        .size_limit(LARGEST_COMPILED)
        .build();
    built.map_err(|error| unusable(&error))
}
