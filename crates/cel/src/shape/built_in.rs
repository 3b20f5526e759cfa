//! Shapes from the schemas of built-in kinds.

use coracle_object::Schema;

use super::Shape;

impl Shape {
    /// The shape that upstream derives from this schema's OpenAPI. That gives no type to a quantity, or to a list or
    /// map of them, so a record lacks such fields.
    pub fn from_schema(schema: &Schema) -> Option<Self> {
        derive(schema, &mut Vec::new())
    }
}

/// A record that is among those `enclosing` it has no fields, which ends the recursion.
fn derive(schema: &Schema, enclosing: &mut Vec<&'static str>) -> Option<Shape> {
    Some(match schema {
        Schema::Bool => Shape::Bool,
        Schema::Int32 | Schema::Int64 => Shape::Int,
        Schema::Float => Shape::Double,
        Schema::Text => Shape::TEXT,
        Schema::Bytes => Shape::Bytes(Shape::TEXT.most()),
        Schema::Time | Schema::MicroTime => Shape::DateTime,
        Schema::IntOrText => Shape::DYN,
        Schema::Quantity | Schema::Either(_) | Schema::Any => return None,
        Schema::Json(_) => Shape::record([]),
        Schema::List(list) => Shape::list(derive(&list.items, enclosing)?),
        Schema::Map(map) => Shape::map(derive(&map.values, enclosing)?),
        Schema::Record(record) if enclosing.contains(&record.name) => Shape::record([]),
        Schema::Record(record) => {
            enclosing.push(record.name);
            let fields =
                record.fields.iter().filter_map(|field| Some((&*field.name, derive(&field.schema, enclosing)?)));
            let shape = Shape::record(fields);
            enclosing.pop();
            shape
        }
    })
}
