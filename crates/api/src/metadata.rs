//! What is asked of metadata everywhere.

use coracle_object::Text;
use coracle_object::selector::{self, Operator, ParseError, Requirement};

use crate::meta::v1::{LabelSelector, ObjectMeta, OwnerReference, PartialObjectMetadata, PartialObjectMetadataDraft};

/// Reads the metadata of an object of any kind.
pub type AnyObject<'a> = PartialObjectMetadata<'a>;

/// Writes the metadata of an object of any kind, and leaves the rest as it is.
pub type AnyObjectDraft = PartialObjectMetadataDraft;

impl<'a> ObjectMeta<'a> {
    /// The owner that manages this object.
    pub fn controller(self) -> Option<OwnerReference<'a>> {
        self.owner_references().iter().find(|owner| owner.controller() == Some(true))
    }

    pub fn is_being_deleted(self) -> bool {
        self.deletion_timestamp().is_some()
    }
}

impl LabelSelector<'_> {
    /// A blank selector matches everything. What an absent one matches depends on the field.
    pub fn parse(self) -> Result<selector::LabelSelector, ParseError> {
        let labels = self.match_labels().iter();
        let labels = labels.map(|(key, value)| Requirement::new(key, Operator::Equals, vec![value.get().into()]));
        let expressions = self.match_expressions().iter().map(|expression| {
            let values = expression.values().texts().map(Text::new).collect();
            Requirement::new(&expression.key(), Operator::named(&expression.operator())?, values)
        });
        labels.chain(expressions).collect()
    }
}
