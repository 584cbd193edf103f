//! Kubernetes' semantic version functions.

use cel::common::types::{BOOL_TYPE, CelBool, STRING_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError};

use super::{Declared, arg, boolean, comparisons, function, int, method, text};
use crate::cel::value::Semver;

pub fn declare(env: &mut Env) -> Declared {
    for takes in [&[&STRING_TYPE][..], &[&STRING_TYPE, &BOOL_TYPE]] {
        function(env, "semver", takes, |args| {
            Ok(CowVal::owned(parse(&args)?))
        })?;
        function(env, "isSemver", takes, |args| boolean(parse(&args).is_ok()))?;
    }
    let own = [Semver::cel_type()];
    method(env, "major", &own, |args| {
        int(arg::<Semver>(&args, 0)?.0.major.cast_signed())
    })?;
    method(env, "minor", &own, |args| {
        int(arg::<Semver>(&args, 0)?.0.minor.cast_signed())
    })?;
    method(env, "patch", &own, |args| {
        int(arg::<Semver>(&args, 0)?.0.patch.cast_signed())
    })?;
    comparisons::<Semver>(env)
}

fn parse(args: &[CowVal]) -> Result<Semver, ExecutionError> {
    let text = text(args, 0)?;
    let is_lenient = arg::<CelBool>(args, 1).is_ok_and(|flag| *flag.inner());
    let parsed = match is_lenient {
        true => normalized(text).parse().map(Semver),
        false => text.parse().map(Semver),
    };
    parsed.map_err(|error| ExecutionError::function_error("semver", error))
}

/// Drops a leading `v` and leading zeros, and fills in missing numbers: `v1.02` is `1.2.0`.
fn normalized(text: &str) -> String {
    let parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.');
    let parts = parts.chain(["0"; 2]).take(3).map(|mut part| {
        while let [b'0', b'0'..=b'9', ..] = part.as_bytes() {
            part = &part[1..];
        }
        part
    });
    parts.collect::<Vec<_>>().join(".")
}
