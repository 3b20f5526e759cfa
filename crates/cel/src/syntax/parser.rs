use super::lexer::{self, Token};
use super::{Entry, Expr, Fault, Form, fault};
use crate::limits::{MAX_LENGTH, MAX_NESTING};
use crate::value::Val;

type Parsed = Result<Expr, Fault>;

/// Infix operators, from the loosest to the tightest.
const LEVELS: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<", "<=", ">", ">=", "in"], &["+", "-"], &["*", "/", "%"]];

pub(crate) fn parse(source: &str) -> Parsed {
    if source.chars().nth(MAX_LENGTH).is_some() {
        return fault(0, format!("an expression may have at most {MAX_LENGTH} characters"));
    }
    let mut parser = Parser { tokens: lexer::tokens(source)?, next: 0, end: source.len(), depth: 0 };
    let expression = parser.expression()?;
    match parser.peek(0) {
        Token::End => Ok(expression),
        _ => parser.expected("an operator"),
    }
}

struct Parser<'a> {
    tokens: Vec<(usize, Token<'a>)>,
    next: usize,
    end: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn expression(&mut self) -> Parsed {
        let condition = self.infix(0)?;
        if self.sees("?") { self.nested(|parser| parser.branches(condition)) } else { Ok(condition) }
    }

    fn branches(&mut self, condition: Expr) -> Parsed {
        let at = self.advance();
        let then = self.infix(0)?;
        self.require(":")?;
        operator(at, "?:", vec![condition, then, self.expression()?])
    }

    /// An operand, and the operators of `loosest` or a tighter level that follow it.
    fn infix(&mut self, loosest: usize) -> Parsed {
        let mut left = self.operand()?;
        while let Token::Symbol(symbol) = *self.peek(0)
            && let Some(level) = (loosest..LEVELS.len()).find(|level| LEVELS[*level].contains(&symbol))
        {
            left = self.nested(|parser| parser.right_side(left, symbol, level))?;
        }
        Ok(left)
    }

    fn right_side(&mut self, left: Expr, symbol: &str, level: usize) -> Parsed {
        let at = self.advance();
        let mut terms = vec![left, self.infix(level + 1)?];
        if !matches!(symbol, "||" | "&&") {
            return operator(at, symbol, terms);
        }
        while self.take(symbol) {
            terms.push(self.infix(level + 1)?);
        }
        node(at, Form::Logic { decisive: symbol == "||", terms })
    }

    fn operand(&mut self) -> Parsed {
        let at = self.position();
        let prefix = if self.sees("!") { "!" } else { "-" };
        let mut applies = false;
        while !self.sees_negative_number() && self.take(prefix) {
            applies = !applies;
        }
        let mut operand = self.primary()?;
        while self.sees(".") || self.sees("[") {
            operand = if self.sees(".") { self.member(operand) } else { self.index(operand) }?;
        }
        if applies { operator(at, prefix, vec![operand]) } else { Ok(operand) }
    }

    fn member(&mut self, operand: Expr) -> Parsed {
        let at = self.advance();
        let optional = self.take("?");
        let name = self.word()?;
        if self.sees("(") && !optional {
            self.call(Some(operand), name)
        } else {
            node(at, Form::Select { operand, field: name.into(), optional })
        }
    }

    fn index(&mut self, operand: Expr) -> Parsed {
        let at = self.advance();
        let name = if self.take("?") { "[?]" } else { "[]" };
        let index = self.nested(Self::expression)?;
        self.require("]")?;
        operator(at, name, vec![operand, index])
    }

    fn call(&mut self, target: Option<Expr>, name: &str) -> Parsed {
        let at = self.advance();
        let mut args = Vec::new();
        while !self.take(")") {
            if !args.is_empty() {
                self.require(",")?;
            }
            args.push(self.nested(Self::expression)?);
        }
        node(at, Form::Call { target, name: name.into(), args })
    }

    fn primary(&mut self) -> Parsed {
        match self.peek(0) {
            Token::Symbol("(") => self.parenthesized(),
            Token::Symbol("[") => self.aggregate("]"),
            Token::Symbol("{") => self.aggregate("}"),
            Token::Symbol(".") | Token::Word(_) => self.named(),
            _ => self.literal(),
        }
    }

    fn parenthesized(&mut self) -> Parsed {
        self.advance();
        let inner = self.nested(Self::expression)?;
        self.require(")").map(|()| inner)
    }

    fn named(&mut self) -> Parsed {
        // A leading dot names the root scope, which is the only one.
        self.take(".");
        let at = self.position();
        match self.word()? {
            name if lexer::is_reserved(name) => fault(at, format!("reserved identifier: {name}")),
            name if self.sees("(") => self.call(None, name),
            name => node(at, Form::Name(name.into())),
        }
    }

    fn literal(&mut self) -> Parsed {
        let at = self.position();
        let sign = if self.sees_negative_number() && self.take("-") { -1 } else { 1 };
        let value = match self.peek(0) {
            Token::Integer(magnitude) => match i64::try_from(i128::from(sign) * i128::from(*magnitude)) {
                Ok(number) => Val::Int(number),
                Err(_) => return fault(at, "Syntax error: invalid int literal"),
            },
            Token::Literal(Val::Double(magnitude)) => Val::Double(f64::from(sign) * magnitude),
            Token::Literal(value) => value.clone(),
            _ => return self.expected("an expression"),
        };
        self.advance();
        node(at, Form::Literal(value))
    }

    fn aggregate(&mut self, close: &str) -> Parsed {
        let at = self.advance();
        let mut entries = Vec::new();
        while !self.sees(close) {
            entries.push(self.entry(close == "}")?);
            if !self.take(",") {
                break;
            }
        }
        self.require(close)?;
        node(at, if close == "}" { Form::Map(entries) } else { Form::List(entries) })
    }

    fn entry(&mut self, has_key: bool) -> Result<Entry<Expr>, Fault> {
        let optional = self.take("?");
        let first = self.nested(Self::expression)?;
        if !has_key {
            return Ok(Entry { key: None, value: first, optional });
        }
        self.require(":")?;
        Ok(Entry { key: Some(first), value: self.nested(Self::expression)?, optional })
    }

    /// Every cycle of calls passes through here.
    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        if self.depth == MAX_NESTING {
            return too_deep(self.position());
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn peek(&self, ahead: usize) -> &Token<'a> {
        self.tokens.get(self.next + ahead).map_or(&Token::End, |(_, token)| token)
    }

    fn position(&self) -> usize {
        self.tokens.get(self.next).map_or(self.end, |(at, _)| *at)
    }

    /// Passes a token, and returns where it was.
    fn advance(&mut self) -> usize {
        let at = self.position();
        self.next += 1;
        at
    }

    fn sees(&self, symbol: &str) -> bool {
        matches!(self.peek(0), Token::Symbol(next) if *next == symbol)
    }

    fn sees_negative_number(&self) -> bool {
        self.sees("-") && matches!(self.peek(1), Token::Integer(_) | Token::Literal(Val::Double(_)))
    }

    fn take(&mut self, symbol: &str) -> bool {
        let is_next = self.sees(symbol);
        self.next += usize::from(is_next);
        is_next
    }

    fn require(&mut self, symbol: &str) -> Result<(), Fault> {
        if self.take(symbol) { Ok(()) } else { self.expected(&format!("'{symbol}'")) }
    }

    fn word(&mut self) -> Result<&'a str, Fault> {
        let Token::Word(word) = *self.peek(0) else { return self.expected("a name") };
        self.advance();
        Ok(word)
    }

    fn expected<T>(&self, what: &str) -> Result<T, Fault> {
        fault(self.position(), format!("Syntax error: expected {what}"))
    }
}

fn operator(at: usize, name: &str, args: Vec<Expr>) -> Parsed {
    node(at, Form::Call { target: None, name: name.into(), args })
}

fn node(at: usize, form: Form) -> Parsed {
    let expression = Expr::new(at, form);
    if expression.height > MAX_NESTING { too_deep(at) } else { Ok(expression) }
}

fn too_deep(at: usize) -> Parsed {
    fault(at, format!("an expression may nest at most {MAX_NESTING} deep"))
}
