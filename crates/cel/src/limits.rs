//! What an expression may take. Costs are in upstream's units, about one for each operation.

/// Characters in an expression.
pub const MAX_LENGTH: usize = 100_000;

/// Levels of brackets, calls, selections and operators. A run of `&&` or `||` is one level.
pub const MAX_NESTING: usize = 250;

/// Levels of an evaluation, which passes from one expression into the lazy variables that it uses.
pub const MAX_EVALUATION_DEPTH: usize = 400;

/// The cost of evaluating one expression once.
pub const EXPRESSION_COST: u64 = 1_000_000;

/// The cost of all the rules for one object, or of one binding of a policy.
pub const REQUEST_COST: u64 = 10_000_000;

/// The cost of one list of match conditions.
pub const MATCH_CONDITIONS_COST: u64 = 2_500_000;

/// The estimated cost of one rule of a custom resource, over every place where it applies.
pub const ESTIMATED_RULE_COST: u64 = 10_000_000;

/// The estimated cost of all the rules in one schema.
pub const ESTIMATED_SCHEMA_COST: u64 = 100_000_000;
