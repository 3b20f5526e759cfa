//! What is asked of volume claims everywhere.

use crate::core::v1::PersistentVolumeClaim;

impl<'a> PersistentVolumeClaim<'a> {
    /// What named a storage class before there was a field for it.
    pub const CLASS_ANNOTATION: &'static str = "volume.beta.kubernetes.io/storage-class";

    /// `None` asks for the default class, and the empty name for none.
    pub fn storage_class(self) -> Option<&'a str> {
        self.metadata().annotations().text(Self::CLASS_ANNOTATION).or(*self.spec().storage_class_name())
    }
}
