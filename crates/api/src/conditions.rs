//! Lists of conditions. Each kind has its own record for them, but all are told apart by `type`.

use coracle_object::Value;
use jiff::Timestamp;

use crate::meta::v1::shape::Condition;
use crate::{Draft, Items, Shape, Slot, View};

fn has_type<S: Shape>(condition: View<'_, S>, wanted: &str) -> bool {
    condition.cast::<Condition>().type_() == wanted
}

impl<'a, S: Shape> Items<'a, View<'a, S>> {
    pub fn of_type(self, wanted: &str) -> Option<View<'a, S>> {
        self.iter().find(|condition| has_type(*condition, wanted))
    }

    pub fn is_true(self, type_: &str) -> bool {
        self.of_type(type_).is_some_and(|condition| condition.cast::<Condition>().status() == "True")
    }
}

impl<S: Shape> Slot<'_, Vec<Draft<S>>> {
    /// Puts `condition` in the place of the one of its type. Its transition is `now`, unless the status is as it was.
    pub fn report(self, mut condition: Draft<S>, now: Timestamp) {
        let list = self.made().make_list();
        let new = condition.cast::<Condition>();
        let same_type =
            |known: &Value| known.as_map().is_some_and(|known| has_type(View::<S>::of(known), &new.view().type_()));
        let known = match list.iter().position(same_type) {
            Some(index) => &mut list[index],
            None => list.push_mut(Value::Null),
        };
        let old = View::<Condition>::of(known.make_map());
        let since = old.last_transition_time().filter(|_| old.status() == new.view().status());
        new.last_transition_time().set(since.unwrap_or(now));
        *known = condition.into_map().into();
    }

    pub fn remove_type(self, unwanted: &str) {
        self.retain(|condition| !has_type(condition, unwanted));
    }
}
