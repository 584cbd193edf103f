//! `string(double)` as Go writes it.

use cel::Env;
use cel::common::ast::{CallExpr, Expr};
use cel::common::types::{CelDouble, CelString, DYN_TYPE};
use cel::common::value::CowVal;
use cel::parser::Macro;

use super::{Declared, arg, function};

/// The crate's overload cannot be replaced, so `string(x)` is read as `string(@doubleText(x))`.
const DOUBLE_TEXT: &str = "@doubleText";

pub fn declare(env: &mut Env) -> Declared {
    env.add_macro(Macro::global("string", 1, |helper, _, args| {
        let mut call = |name: &str, args| {
            helper.next_expr(Expr::Call(CallExpr {
                func_name: name.to_owned(),
                target: None,
                args,
            }))
        };
        let inner = call(DOUBLE_TEXT, std::mem::take(args));
        Ok(Some(call("string", vec![inner])))
    }))?;
    function(env, DOUBLE_TEXT, &[&DYN_TYPE], |mut args| {
        Ok(match arg::<CelDouble>(&args, 0) {
            Ok(number) => CowVal::owned(CelString::from(text(*number.inner()))),
            Err(_) => args.swap_remove(0),
        })
    })
}

/// Go's `%g`.
fn text(number: f64) -> String {
    let scientific = format!("{number:e}");
    let parts = scientific.split_once('e');
    match parts.and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => number.to_string(),
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None if number.is_nan() => "NaN".to_owned(),
        None => format!("{}Inf", if number > 0.0 { '+' } else { '-' }),
    }
}
