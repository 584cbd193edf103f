//! Kubernetes' quantity functions.

use cel::common::types::{CelDouble, CelInt, INT_TYPE, STRING_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError};

use super::{Declared, Outcome, arg, boolean, comparisons, function, int, method, text};
use crate::cel::value::Amount;
use crate::model::Quantity;

pub fn declare(env: &mut Env) -> Declared {
    let own = Amount::cel_type();
    function(env, "quantity", &[&STRING_TYPE], |args| {
        let parsed = text(&args, 0)?.parse();
        quantity(parsed.map_err(|error| ExecutionError::function_error("quantity", error))?)
    })?;
    function(env, "isQuantity", &[&STRING_TYPE], |args| {
        boolean(text(&args, 0)?.parse::<Quantity>().is_ok())
    })?;
    function(env, "sign", &[own], sign)?;
    method(env, "sign", &[own], sign)?;
    method(env, "isInteger", &[own], |args| {
        boolean(whole(amount(&args, 0)?).is_some())
    })?;
    method(env, "asInteger", &[own], |args| {
        int(whole(amount(&args, 0)?)
            .ok_or_else(|| ExecutionError::function_error("asInteger", "not a whole number"))?)
    })?;
    method(env, "asApproximateFloat", &[own], |args| {
        Ok(CowVal::owned(CelDouble::from(amount(&args, 0)?.to_f64())))
    })?;
    for other in [own, &INT_TYPE] {
        method(env, "add", &[own, other], |args| {
            quantity(amount(&args, 0)? + amount(&args, 1)?)
        })?;
        method(env, "sub", &[own, other], |args| {
            quantity(amount(&args, 0)? + -amount(&args, 1)?)
        })?;
    }
    comparisons::<Amount>(env)
}

fn sign<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    int(amount(&args, 0)?.units().signum())
}

fn whole(amount: Quantity) -> Option<i64> {
    Some(amount.units()).filter(|&units| Quantity::from_units(units) == amount)
}

fn amount(args: &[CowVal], index: usize) -> Result<Quantity, ExecutionError> {
    arg::<Amount>(args, index)
        .map(|amount| amount.0)
        .or_else(|_| Ok(Quantity::from_units(*arg::<CelInt>(args, index)?.inner())))
}

fn quantity<'b, 'v>(amount: Quantity) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(Amount(amount)))
}
