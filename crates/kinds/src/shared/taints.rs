use coracle_api::Items;
use coracle_api::core::v1::Taint;
use coracle_object::names;

use crate::Problems;
use crate::seen::Seen;

pub(crate) const TAINT_EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

pub(crate) fn validate_taints<'a>(taints: Items<'a, Taint<'a>>, problems: &mut Problems) {
    let mut seen = Seen::new();
    for taint in taints.iter() {
        problems.always(taint.key()).check(names::qualified_name);
        problems.always(taint.value()).check(names::label_value);
        problems.require(taint.effect()).one_of(&TAINT_EFFECTS);
        if !seen.insert((*taint.key(), *taint.effect())) {
            problems.duplicate(taint);
        }
    }
}
