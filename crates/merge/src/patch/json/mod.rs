//! JSON patch, RFC 6902, as loosely as upstream reads it.
//!
//! A negative index counts from the end. A key that a map lacks reads as null, so it can be replaced, copied and
//! tested. What comes before the first slash of a path is ignored.

mod chunks;
mod tree;

use coracle_object::{MAX_DEPTH, Map, Status, Text, Value, json};

use self::tree::Tree;
use super::unprocessable;

const MAX_OPERATIONS: usize = 10_000;

/// Each copy can double a document, so their sizes as JSON are added up.
const MAX_COPIED_BYTES: usize = 3 << 20;

/// Applies a list of operations to the [`json_form`](crate::json_form) of an object.
pub fn json_patch(document: Value, patch: &Value) -> Result<Value, Status> {
    let operations = match patch {
        Value::List(operations) => operations.iter().map(Operation::read).collect::<Result<Vec<_>, _>>()?,
        Value::Null => Vec::new(),
        other => return Err(malformed(format_args!("expected an array, found {}", other.sort()))),
    };
    if operations.len() > MAX_OPERATIONS {
        let count = operations.len();
        return Err(Status::too_large(format_args!("a JSON patch may have {MAX_OPERATIONS} operations, not {count}")));
    }
    let mut document = Document { root: Tree::new(document), copied_bytes: 0 };
    for (index, operation) in operations.iter().enumerate() {
        document.perform(operation).map_err(|why| unprocessable(format_args!("operation {index}: {why}")))?;
    }
    Ok(document.root.to_value())
}

fn malformed(why: impl std::fmt::Display) -> Status {
    Status::bad_request(format_args!("error decoding patch: {why}"))
}

struct Operation<'a> {
    op: Option<&'a str>,
    path: Option<&'a str>,
    from: Option<&'a str>,
    value: Option<&'a Value>,
}

impl<'a> Operation<'a> {
    fn read(operation: &'a Value) -> Result<Self, Status> {
        let members = match operation {
            Value::Map(members) => members,
            Value::Null => Map::empty(),
            other => return Err(malformed(format_args!("an operation must be an object, not {}", other.sort()))),
        };
        let text = |name| match members.get(name) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::Text(text)) => Ok(Some(text.as_str())),
            Some(other) => Err(malformed(format_args!("{name:?} must be a string, not {}", other.sort()))),
        };
        Ok(Self { op: text("op")?, path: text("path")?, from: text("from")?, value: members.get("value") })
    }
}

/// A place other than the whole document.
struct Pointer<'a> {
    text: &'a str,
    parents: Vec<Text>,
    last: Text,
}

impl<'a> Pointer<'a> {
    fn read(text: Option<&'a str>, member: &str) -> Result<Self, String> {
        let text = text.ok_or_else(|| format!("{member:?} is missing"))?;
        let unescaped = |token: &str| Text::from(token.replace("~1", "/").replace("~0", "~"));
        let mut parents: Vec<Text> = text.split('/').skip(1).map(unescaped).collect();
        let last = parents.pop().ok_or_else(|| format!("{member:?} must start with a slash"))?;
        Ok(Self { text, parents, last })
    }

    fn missing(&self) -> String {
        format!("the document has no {:?}", self.text)
    }
}

struct Document {
    root: Tree,
    copied_bytes: usize,
}

impl Document {
    fn perform(&mut self, operation: &Operation<'_>) -> Result<(), String> {
        let (path, from) = (|| Pointer::read(operation.path, "path"), || Pointer::read(operation.from, "from"));
        let value = || operation.value.cloned().unwrap_or_default();
        let is_whole = operation.path == Some("");
        match operation.op.unwrap_or_default() {
            "add" => self.put(&path()?, Tree::new(value()), Tree::insert),
            "remove" => self.take(&path()?).map(drop),
            "replace" if is_whole => {
                if let document @ (Value::Map(_) | Value::List(_)) = value() {
                    self.root = Tree::new(document);
                }
                Ok(())
            }
            "replace" => self.put(&path()?, Tree::new(value()), Tree::replace),
            "move" => {
                let moved = self.take(&from()?)?;
                self.put(&path()?, moved, Tree::insert)
            }
            "copy" => {
                let copy = self.get(&from()?)?;
                self.copied_bytes += json::to_vec(&copy).len();
                if self.copied_bytes > MAX_COPIED_BYTES {
                    return Err(format!("the copies add up to more than the limit of {MAX_COPIED_BYTES} bytes"));
                }
                self.put(&path()?, Tree::new(copy), Tree::insert)
            }
            "test" => {
                let found = if is_whole { self.root.to_value() } else { self.get(&path()?)? };
                let failed = || format!("testing value {} failed", operation.path.unwrap_or_default());
                (operation.value == Some(&found)).then_some(()).ok_or_else(failed)
            }
            other => Err(format!("{other:?} is not an operation")),
        }
    }

    fn get(&mut self, place: &Pointer<'_>) -> Result<Value, String> {
        self.root.descend(&place.parents, 0).and_then(|parent| parent.get(&place.last)).ok_or_else(|| place.missing())
    }

    fn take(&mut self, place: &Pointer<'_>) -> Result<Tree, String> {
        let parent = self.root.descend(&place.parents, 0);
        parent.and_then(|parent| parent.remove(&place.last)).ok_or_else(|| place.missing())
    }

    fn put(
        &mut self,
        place: &Pointer<'_>,
        mut tree: Tree,
        how: fn(&mut Tree, &Text, Tree) -> Option<()>,
    ) -> Result<(), String> {
        let height = tree.height() + 1;
        let parent = self.root.descend(&place.parents, height).ok_or_else(|| place.missing())?;
        if place.parents.len() + height > MAX_DEPTH {
            return Err(format!("the result is nested deeper than the limit of {MAX_DEPTH} levels"));
        }
        how(parent, &place.last, tree).ok_or_else(|| place.missing())
    }
}
