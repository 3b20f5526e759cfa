//! Lists of conditions. Each kind has its own record for them, but all are told apart by `type`.

use crate::meta::v1::shape::Condition;
use crate::{Draft, Items, Shape, Slot, View};

fn has_type<S: Shape>(condition: View<'_, S>, wanted: &str) -> bool {
    condition.cast::<Condition>().type_() == wanted
}

impl<'a, S: Shape> Items<'a, View<'a, S>> {
    pub fn of_type(self, wanted: &str) -> Option<View<'a, S>> {
        self.iter().find(|condition| has_type(*condition, wanted))
    }
}

impl<S: Shape> Slot<'_, Vec<Draft<S>>> {
    pub fn remove_type(self, unwanted: &str) {
        self.retain(|condition| !has_type(condition, unwanted));
    }
}
