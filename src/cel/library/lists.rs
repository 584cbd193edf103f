//! Kubernetes' list functions, and lists as sets.

use std::cmp::Ordering;

use cel::common::types::{CelList, CelOptional, DYN_TYPE, LIST_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError};

use super::{Declared, Outcome, arg, boolean, function, int, method};

pub fn declare(env: &mut Env) -> Declared {
    let (one, with_item, two) = ([&LIST_TYPE], [&LIST_TYPE, &DYN_TYPE], [&LIST_TYPE; 2]);
    method(env, "indexOf", &with_item, |args| {
        let found = items(&args, 0)?.iter().position(|it| it.equals(&*args[1]));
        int(found.map_or(-1, |index| index as i64))
    })?;
    method(env, "lastIndexOf", &with_item, |args| {
        let found = items(&args, 0)?.iter().rposition(|it| it.equals(&*args[1]));
        int(found.map_or(-1, |index| index as i64))
    })?;
    method(env, "isSorted", &one, |args| {
        for pair in items(&args, 0)?.windows(2) {
            if order(&*pair[0], &*pair[1])?.is_gt() {
                return boolean(false);
            }
        }
        boolean(true)
    })?;
    method(env, "min", &one, |args| extreme(&args, Ordering::Less))?;
    method(env, "max", &one, |args| extreme(&args, Ordering::Greater))?;
    method(env, "sum", &one, sum)?;
    method(env, "first", &one, |args| {
        optional(items(&args, 0)?.first().cloned())
    })?;
    method(env, "last", &one, |args| {
        optional(items(&args, 0)?.last().cloned())
    })?;
    function(env, "optional.unwrap", &one, present)?;
    method(env, "unwrapOpt", &one, present)?;
    function(env, "sets.contains", &two, |args| {
        boolean(covers(&args, 0, 1)?)
    })?;
    function(env, "sets.equivalent", &two, |args| {
        boolean(covers(&args, 0, 1)? && covers(&args, 1, 0)?)
    })?;
    function(env, "sets.intersects", &two, |args| {
        let others = items(&args, 1)?;
        boolean(items(&args, 0)?.iter().any(|item| others.contains(item)))
    })
}

fn items<'a, 'v>(
    args: &'a [CowVal<'_, 'v>],
    index: usize,
) -> Result<&'a [Box<dyn Val + 'v>], ExecutionError> {
    Ok(arg::<CelList>(args, index)?.inner())
}

fn optional<'b, 'v>(value: Option<Box<dyn Val + 'v>>) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelOptional::from(value)))
}

fn covers(args: &[CowVal], whole: usize, part: usize) -> Result<bool, ExecutionError> {
    let whole = items(args, whole)?;
    Ok(items(args, part)?.iter().all(|item| whole.contains(item)))
}

fn order(left: &dyn Val, right: &dyn Val) -> Result<Ordering, ExecutionError> {
    let comparer = left.as_comparer().ok_or_else(|| unfit(left, "an order"))?;
    comparer.compare(right)
}

fn extreme<'b, 'v>(args: &[CowVal<'b, 'v>], wanted: Ordering) -> Outcome<'b, 'v> {
    let Some((mut best, rest)) = items(args, 0)?.split_first() else {
        return Err(ExecutionError::function_error("min, max", "empty list"));
    };
    for item in rest {
        if order(&**item, &**best)? == wanted {
            best = item;
        }
    }
    Ok(CowVal::Owned(best.clone()))
}

fn sum<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let Some((first, rest)) = items(&args, 0)?.split_first() else {
        return int(0);
    };
    let mut total = first.clone();
    for item in rest {
        // Strings and lists have `+` too, but no sum.
        let adder = total.as_adder().filter(|_| total.as_sizer().is_none());
        let adder = adder.ok_or_else(|| unfit(&*total, "a sum"))?;
        let next = adder.add(&**item)?.into_owned();
        total = next;
    }
    Ok(CowVal::Owned(total))
}

/// The values of those optionals that have one.
fn present<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let mut values = Vec::new();
    for item in items(&args, 0)? {
        let optional = item.downcast_ref::<CelOptional>();
        let optional = optional.ok_or_else(|| unfit(&**item, "an optional value"))?;
        values.extend(optional.inner().map(|value| value.clone_as_boxed()));
    }
    Ok(CowVal::owned(CelList::from(values)))
}

fn unfit(value: &dyn Val, lacks: &str) -> ExecutionError {
    ExecutionError::UnexpectedType {
        got: value.get_type().name().to_owned(),
        want: format!("a type with {lacks}"),
    }
}
