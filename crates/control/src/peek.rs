use coracle_object::protobuf::wire::Reader;
use coracle_store::Object;

/// Whether a built-in object has anything at a path of protobuf field numbers. Nothing is decoded, so a controller can
/// afford to ask this of every pod. Each step is a choice of numbers, and of a list any item will do.
pub fn has_field(object: &Object, path: &[&[u32]]) -> bool {
    holds(object.body(), path)
}

fn holds(message: &[u8], path: &[&[u32]]) -> bool {
    let Some((wanted, rest)) = path.split_first() else { return true };
    let mut reader = Reader::new(message);
    std::iter::from_fn(|| reader.field().ok())
        .any(|(number, datum)| wanted.contains(&number) && datum.bytes().is_ok_and(|inner| holds(inner, rest)))
}
