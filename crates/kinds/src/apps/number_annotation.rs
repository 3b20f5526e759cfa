use coracle_api::meta::v1::{ObjectMeta, ObjectMetaDraft};

/// The key of an annotation that stands for a number field of an earlier API version. Upstream treats it as spec.
#[derive(Clone, Copy)]
pub(super) struct NumberAnnotation(pub(super) &'static str);

impl NumberAnnotation {
    pub(super) fn check(self, metadata: ObjectMeta<'_>) -> Result<(), String> {
        match metadata.annotations().text(self.0).map(str::parse::<i64>) {
            Some(Err(error)) => Err(format!("the annotation {} must be an integer: {error}", self.0)),
            _ => Ok(()),
        }
    }

    pub(super) fn get(self, metadata: ObjectMeta<'_>) -> Option<i64> {
        metadata.annotations().text(self.0)?.parse().ok()
    }

    pub(super) fn set(self, number: Option<i64>, metadata: &mut ObjectMetaDraft) {
        match number {
            Some(number) => metadata.annotations().insert(self.0, number.to_string()),
            None => metadata.annotations().remove(self.0),
        }
    }
}
