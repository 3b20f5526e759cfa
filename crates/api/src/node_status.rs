use crate::core::v1::{NodeConditionDraft, NodeStatusDraft};

impl NodeStatusDraft {
    /// The condition of this type, which is added if it is missing.
    pub fn condition(&mut self, type_: &str) -> &mut NodeConditionDraft {
        let known = self.view().conditions().iter().position(|condition| condition.type_() == type_);
        let condition = self.conditions().at_or_appended(known);
        condition.type_().set(type_);
        condition
    }
}
