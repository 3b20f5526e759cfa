//! From text to a tree. Operators and macros are plain calls here, and the checker gives them meaning.

mod lexer;
mod parser;
mod quoted;

use coracle_object::Text;

pub use lexer::is_reserved;
pub(crate) use parser::parse;

use crate::value::Val;

/// A fault in an expression, and the byte at which it is.
pub(crate) struct Fault {
    pub at: usize,
    pub message: String,
}

pub(crate) fn fault<T>(at: usize, message: impl Into<String>) -> Result<T, Fault> {
    Err(Fault { at, message: message.into() })
}

pub(crate) struct Expr {
    pub at: usize,
    /// How many levels lie below this one. The parser bounds it, so that every later pass may recurse.
    height: usize,
    pub form: Box<Form>,
}

pub(crate) enum Form {
    Literal(Val),
    Name(Text),
    /// `operand.field`, or `operand.?field`.
    Select {
        operand: Expr,
        field: Text,
        optional: bool,
    },
    Call {
        target: Option<Expr>,
        name: Text,
        args: Vec<Expr>,
    },
    /// A run of `||`, which `true` decides, or of `&&`, which `false` does.
    Logic {
        decisive: bool,
        terms: Vec<Expr>,
    },
    List(Vec<Entry<Expr>>),
    Map(Vec<Entry<Expr>>),
}

/// An item of a list, or with a key, an entry of a map. One that is optional is left out when it has no value.
pub(crate) struct Entry<T> {
    pub key: Option<T>,
    pub value: T,
    pub optional: bool,
}

impl Expr {
    fn new(at: usize, form: Form) -> Self {
        let above = |child: &Expr| child.height + 1;
        let height = match &form {
            Form::Literal(_) | Form::Name(_) => None,
            Form::Select { operand, .. } => Some(above(operand)),
            Form::Call { target, args, .. } => target.iter().chain(args).map(above).max(),
            Form::Logic { terms, .. } => terms.iter().map(above).max(),
            Form::List(entries) | Form::Map(entries) => {
                entries.iter().flat_map(|entry| entry.key.iter().chain([&entry.value])).map(above).max()
            }
        };
        Self { at, height: height.unwrap_or(0), form: Box::new(form) }
    }

    /// `a.b.c` as one name, which a type, a variable or a family of functions may have. None has more parts.
    pub(crate) fn dotted_name(&self) -> Option<Text> {
        match &*self.form {
            Form::Name(name) => Some(name.clone()),
            Form::Select { operand, field, optional: false } if self.height <= 2 => {
                Some(coracle_object::text!("{}.{field}", operand.dotted_name()?))
            }
            _ => None,
        }
    }
}
