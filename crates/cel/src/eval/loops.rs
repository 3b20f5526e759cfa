use super::{Evaluator, Run};
use crate::meter::{EvalError, Meter, Outcome, failed};
use crate::program::{Fold, Loop};
use crate::value::{Entries, Val};

/// What a loop has made so far.
enum Tally {
    Run(Run),
    Count(usize),
    List(Vec<Val>),
    Map(Entries),
}

impl Evaluator<'_> {
    pub(super) fn looping(&mut self, written: &Loop) -> Outcome {
        let range = self.eval(&written.range)?;
        let mut tally = Tally::new(written.fold);
        let outer = self.locals.len();
        let mut is_decided = false;
        for key in keys(&range, self.meter)? {
            if is_decided {
                // Upstream finds that out by beginning another step.
                self.meter.charge(written.fold.step_cost() - 1)?;
                break;
            }
            self.enter_step(&range, &key, written.pairs)?;
            let value = self.step(written);
            self.locals.truncate(outer);
            is_decided = tally.is_decided_by(written.fold, key, value, self.meter)?;
        }
        self.meter.charge(written.fold.result_cost()).and(tally.finish())
    }

    fn enter_step(&mut self, range: &Val, key: &Val, pairs: bool) -> Outcome<()> {
        let value = match (range, key) {
            (Val::List(list), Val::Int(index)) => list.get(*index as usize, self.meter)?,
            (Val::Map(map), _) if pairs => map.value(key, self.meter)?,
            _ => key.clone(),
        };
        self.locals.extend(pairs.then(|| key.clone()));
        self.locals.push(value);
        Ok(())
    }

    /// The value of the body, unless the filter turns this step down.
    fn step(&mut self, written: &Loop) -> Option<Outcome> {
        match written.filter.as_ref().map_or(Ok(true), |filter| self.test(filter)) {
            Ok(true) => Some(self.eval(&written.body)),
            Ok(false) => None,
            Err(flaw) => Some(Err(flaw)),
        }
    }
}

fn keys<'a>(range: &'a Val, meter: &Meter<'_>) -> Outcome<Box<dyn Iterator<Item = Val> + 'a>> {
    match range {
        Val::List(list) => Ok(Box::new((0..list.len() as i64).map(Val::Int))),
        Val::Map(map) => map.keys(meter),
        _ => Err(failed!("got '{}', expected a list or a map to loop over", range.kind().name())),
    }
}

impl Tally {
    fn new(fold: Fold) -> Self {
        match fold {
            Fold::All | Fold::Exists => Self::Run(Run::until(fold == Fold::Exists)),
            Fold::ExistsOne => Self::Count(0),
            Fold::List => Self::List(Vec::new()),
            Fold::Map | Fold::Entries => Self::Map(Entries::default()),
        }
    }

    fn is_decided_by(&mut self, fold: Fold, key: Val, value: Option<Outcome>, meter: &Meter<'_>) -> Outcome<bool> {
        let Some(value) = value else { return Ok(false) };
        let truth =
            |value: Outcome| if let Val::Bool(holds) = value? { Ok(holds) } else { Err(EvalError::NO_OVERLOAD) };
        if !matches!((fold, &value), (Fold::ExistsOne, Ok(Val::Bool(false)))) {
            meter.charge(fold.step_cost())?;
        }
        match self {
            Self::Run(run) => return run.is_decided_by(truth(value)),
            Self::Count(count) => *count += usize::from(truth(value)?),
            Self::List(items) => items.push(value?),
            Self::Map(map) if fold == Fold::Map => _ = map.insert(key, value?, meter)?,
            Self::Map(map) => merge(map, &value?, meter)?,
        }
        Ok(false)
    }

    fn finish(self) -> Outcome {
        match self {
            Self::Run(run) => run.result.map(Val::Bool),
            Self::Count(count) => Ok((count == 1).into()),
            Self::List(items) => Ok(items.into()),
            Self::Map(map) => Ok(map.into()),
        }
    }
}

fn merge(map: &mut Entries, entries: &Val, meter: &Meter<'_>) -> Outcome<()> {
    let Val::Map(entries) = entries else { return Err(EvalError::NO_OVERLOAD) };
    for key in entries.keys(meter)? {
        let value = entries.value(&key, meter)?;
        if !map.insert(key, value, meter)? {
            return Err(failed!("insert failed: a key already exists"));
        }
    }
    Ok(())
}
