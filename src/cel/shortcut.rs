//! The commonest expressions, which compare labels, answered without the interpreter.

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, operators};
use cel::common::types::{CelMap, CelMapKey, CelString};
use cel::common::value::Val;

use super::Variables;

#[derive(Debug)]
pub enum Shortcut {
    Not(Box<Self>),
    /// `&&` if false decides it, `||` if true does.
    Junction(Box<[Self; 2]>, bool),
    Has(Place),
    Equal([Text; 2]),
    /// `a[?'b'] == c[?'d']`
    EqualOrBothAbsent([Place; 2]),
}

#[derive(Debug)]
pub enum Text {
    Literal(String),
    At(Place),
}

/// A variable, and keys under it.
#[derive(Debug)]
pub struct Place(String, Vec<CelMapKey<'static>>);

impl Shortcut {
    pub fn of(expression: &IdedExpr) -> Option<Self> {
        let call = match &expression.expr {
            Expr::Select(select) if select.test => {
                return Some(Self::Has(Place::of(&select.operand)?.under(&select.field)));
            }
            Expr::Call(call) => call,
            _ => return None,
        };
        Some(match (call.func_name.as_str(), call.args.as_slice()) {
            (operators::LOGICAL_NOT, [inner]) => Self::Not(Box::new(Self::of(inner)?)),
            (name @ (operators::LOGICAL_AND | operators::LOGICAL_OR), [left, right]) => {
                let both = Box::new([Self::of(left)?, Self::of(right)?]);
                Self::Junction(both, name == operators::LOGICAL_OR)
            }
            (operators::IN, [key, map]) => Self::Has(Place::of(map)?.under(literal(key)?)),
            (operators::EQUALS, [left, right]) => Self::equal(left, right)?,
            (operators::NOT_EQUALS, [left, right]) => {
                Self::Not(Box::new(Self::equal(left, right)?))
            }
            _ => return None,
        })
    }

    fn equal(left: &IdedExpr, right: &IdedExpr) -> Option<Self> {
        let text = |side: &IdedExpr| match literal(side) {
            Some(text) => Some(Text::Literal(text.to_owned())),
            None => Place::of(side).map(Text::At),
        };
        match (Place::of_optional(left), Place::of_optional(right)) {
            (Some(left), Some(right)) => Some(Self::EqualOrBothAbsent([left, right])),
            _ => Some(Self::Equal([text(left)?, text(right)?])),
        }
    }

    /// `None` leaves the answer to the interpreter: for an error, or any type but map and string.
    pub fn test(&self, variables: Variables) -> Option<bool> {
        match self {
            Self::Not(inner) => Some(!inner.test(variables)?),
            Self::Junction(both, decisive) => match both[0].test(variables)? {
                left if left == *decisive => Some(left),
                _ => both[1].test(variables),
            },
            Self::Has(place) => Some(place.find(variables)?.is_some()),
            Self::Equal([left, right]) => Some(left.read(variables)? == right.read(variables)?),
            Self::EqualOrBothAbsent([left, right]) => {
                Some(left.text(variables)? == right.text(variables)?)
            }
        }
    }
}

impl Text {
    fn read<'a>(&'a self, variables: Variables<'a>) -> Option<&'a str> {
        match self {
            Self::Literal(text) => Some(text),
            Self::At(place) => place.text(variables)?,
        }
    }
}

impl Place {
    fn of(expression: &IdedExpr) -> Option<Self> {
        match &expression.expr {
            Expr::Ident(name) => Some(Self(name.clone(), Vec::new())),
            Expr::Select(select) if !select.test => {
                Some(Self::of(&select.operand)?.under(&select.field))
            }
            _ => Self::of_call(expression, &[operators::INDEX]),
        }
    }

    fn of_optional(expression: &IdedExpr) -> Option<Self> {
        Self::of_call(expression, &[operators::OPT_INDEX, operators::OPT_SELECT])
    }

    fn of_call(expression: &IdedExpr, names: &[&str]) -> Option<Self> {
        let Expr::Call(call) = &expression.expr else {
            return None;
        };
        match call.args.as_slice() {
            [map, key] if names.contains(&call.func_name.as_str()) => {
                Some(Self::of(map)?.under(literal(key)?))
            }
            _ => None,
        }
    }

    fn under(mut self, key: &str) -> Self {
        self.1.push(key.to_owned().into());
        self
    }

    /// `Some(None)` if only the last key is absent.
    fn find<'a>(&self, variables: Variables<'a>) -> Option<Option<&'a (dyn Val + 'static)>> {
        let (_, root) = variables.iter().find(|(name, _)| *name == self.0)?;
        let mut found = Some(root.as_val());
        for key in &self.1 {
            let map = found?.downcast_ref::<CelMap>()?;
            found = map.inner().get(key).map(|value| &**value);
        }
        Some(found)
    }

    fn text<'a>(&self, variables: Variables<'a>) -> Option<Option<&'a str>> {
        match self.find(variables)? {
            Some(value) => Some(Some(value.downcast_ref::<CelString>()?.inner())),
            None => Some(None),
        }
    }
}

fn literal(expression: &IdedExpr) -> Option<&str> {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}
