//! The CEL expressions that choose devices.

use coracle_api::resource::v1::DeviceSelector;
use coracle_api::{At, Items};
use coracle_cel::{Environment, Kind};

use crate::Problems;

const MAX_BYTES: usize = 10 << 10;
const MAX_ESTIMATED_COST: u64 = 1_000_000;

pub(super) fn validate_selectors<'a>(selectors: Items<'a, DeviceSelector<'a>>, problems: &mut Problems) {
    problems.optional(selectors).max_items(32).each(|selector, problems| {
        if let Some(cel) = problems.require(selector.cel()).get() {
            validate_expression(cel.expression(), problems);
        }
    });
}

fn validate_expression(expression: At<'_, &str>, problems: &mut Problems) {
    if expression.len() > MAX_BYTES {
        return problems.too_long(expression, MAX_BYTES);
    }
    match Environment::for_devices().compile(&expression) {
        Err(flaw) => problems.invalid(expression, format_args!("compilation failed: {flaw}")),
        // An attribute alone may be a boolean.
        Ok(program) if !matches!(program.returns(), Kind::Bool | Kind::Any) => {
            problems.invalid(expression, format_args!("must evaluate to bool, not {}", program.returns().name()));
        }
        Ok(program) if program.estimated_cost() > MAX_ESTIMATED_COST => {
            problems.forbidden(expression, "too complex, exceeds cost limit");
        }
        Ok(_) => {}
    }
}
