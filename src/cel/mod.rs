//! CEL as Kubernetes speaks it: one environment, checks at compile time, and a limit on cost.

mod check;
mod cost;
mod library;
mod reads;
mod shortcut;
#[cfg(test)]
mod tests;
mod value;

use cel::common::types::{CelBool, CelDouble, CelInt, CelUInt};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{ExecutionError, IdedExpr};

pub use cost::with_cost;
pub use reads::{Path, Read};
pub use value::Value;

/// The interpreter recurses, and its frames are huge until they are optimised.
const STACK_PER_LEVEL: usize = if cfg!(debug_assertions) { 96 } else { 16 } << 10;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The expression is wrong, or failed on these values.
    #[error("{0}")]
    Invalid(String),
    /// Kubernetes may well accept it, but it needs something that nodesift lacks.
    #[error("{0}")]
    Unsupported(String),
}

/// The value of each variable, by name.
pub type Variables<'a> = &'a [(&'a str, &'a Value)];

#[derive(Debug)]
pub struct Program {
    metered: IdedExpr,
    reads: Vec<Path>,
    exact_reads: Vec<Read>,
    shortcut: Option<shortcut::Shortcut>,
    /// How many bytes of stack a run may take.
    stack: usize,
}

impl Program {
    /// An error gives the line and column. `variables` are the names that it may use.
    pub fn compile(source: &str, variables: &[&str]) -> Result<Self, Error> {
        let mut expression = check::parse(source, variables)?;
        let exact_reads = reads::of(&expression, variables);
        let shortcut = shortcut::Shortcut::of(&expression);
        cost::meter(&mut expression);
        Ok(Self {
            stack: (depth(&expression) + 2) * STACK_PER_LEVEL,
            metered: expression,
            shortcut,
            reads: reads::outermost(&exact_reads),
            exact_reads,
        })
    }

    /// The parts of its variables on which the result depends. None lies within another.
    pub fn reads(&self) -> &[Path] {
        &self.reads
    }

    /// The same, down to the fields of a list's items.
    pub fn exact_reads(&self) -> &[Read] {
        &self.exact_reads
    }

    /// Runs an expression that must give a bool.
    pub fn test(&self, variables: Variables) -> Result<bool, Error> {
        if let Some(answer) = self.shortcut.as_ref().and_then(|it| it.test(variables)) {
            return Ok(answer);
        }
        self.run(variables, "a bool", |result| {
            result.downcast_ref::<CelBool>().map(|it| *it.inner())
        })
    }

    /// Runs an expression that must give an int, a uint or a double.
    pub fn number(&self, variables: Variables) -> Result<f64, Error> {
        self.run(variables, "a number", |result| {
            let int = || Some(*result.downcast_ref::<CelInt>()?.inner() as f64);
            let uint = || Some(*result.downcast_ref::<CelUInt>()?.inner() as f64);
            let double = || Some(*result.downcast_ref::<CelDouble>()?.inner());
            int().or_else(uint).or_else(double)
        })
    }

    fn run<T>(
        &self,
        variables: Variables,
        wanted: &str,
        read: impl FnOnce(&dyn Val) -> Option<T>,
    ) -> Result<T, Error> {
        let bindings = Bindings(variables);
        let mut context = library::context();
        context.set_variable_resolver(&bindings);
        let run = || cel::Value::resolve_val(&self.metered, &context);
        let result = cost::limited(|| stacker::maybe_grow(self.stack, self.stack, run))?;
        read(result.as_ref()).ok_or_else(|| {
            let found = result.get_type().name();
            Error::Invalid(format!("the result is of type {found}, not {wanted}"))
        })
    }
}

fn depth(expression: &IdedExpr) -> usize {
    let parts = check::parts(expression).into_iter();
    1 + parts.map(depth).max().unwrap_or(0)
}

impl From<ExecutionError> for Error {
    fn from(error: ExecutionError) -> Self {
        // Some of these quote whole values.
        let message = error.to_string().chars().take(200).collect();
        // Only these are sure to fail in Kubernetes too. Any other may be a gap here.
        let is_certain = match &error {
            ExecutionError::NoSuchKey(_)
            | ExecutionError::ValuesNotComparable(..)
            | ExecutionError::UnsupportedBinaryOperator(..)
            | ExecutionError::DivisionByZero(_)
            | ExecutionError::RemainderByZero(_)
            | ExecutionError::Overflow(..)
            | ExecutionError::IndexOutOfBounds(_) => true,
            ExecutionError::NoSuchOverload(overload) => overload.function().starts_with('_'),
            ExecutionError::FunctionError { function, .. } => {
                matches!(function.as_str(), "quantity" | "asInteger" | "semver")
            }
            _ => false,
        };
        if is_certain {
            Self::Invalid(message)
        } else {
            Self::Unsupported(message)
        }
    }
}

struct Bindings<'a>(Variables<'a>);

impl VariableResolver for Bindings<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        let (_, value) = self.0.iter().find(|(name, _)| *name == variable)?;
        Some(CowVal::Borrowed(value.as_val()))
    }
}
