//! Reads `schema.txt`. Its first lines describe its format.

use anyhow::{Context, Result, bail};

pub(crate) struct Package<'a> {
    /// `apps.v1`
    pub(crate) module: &'a str,
    pub(crate) openapi_prefix: &'a str,
    pub(crate) api_version: &'a str,
    pub(crate) records: Vec<Record<'a>>,
}

pub(crate) struct Record<'a> {
    pub(crate) name: &'a str,
    pub(crate) facts: Facts<'a>,
    /// In the order that JSON prints them.
    pub(crate) fields: Vec<Field<'a>>,
}

pub(crate) struct Field<'a> {
    /// The numbers of the inline structs around it, then its own. Empty if it is not in protobuf.
    pub(crate) numbers: Vec<usize>,
    pub(crate) name: &'a str,
    pub(crate) is_pointer: bool,
    pub(crate) container: Container,
    pub(crate) item: &'a str,
    pub(crate) facts: Facts<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Container {
    None,
    List,
    Map,
}

pub(crate) struct Facts<'a>(Vec<&'a str>);

impl<'a> Facts<'a> {
    pub(crate) fn has(&self, flag: &str) -> bool {
        self.0.contains(&flag)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&'a str> {
        self.0.iter().find_map(|fact| fact.strip_prefix(key)?.strip_prefix('='))
    }

    pub(crate) fn list(&self, key: &str) -> Vec<&'a str> {
        self.get(key).map(|items| items.split(',').collect()).unwrap_or_default()
    }
}

impl Package<'_> {
    pub(crate) fn group_module(&self) -> &str {
        self.module.split('.').next().unwrap_or_default()
    }

    pub(crate) fn version_module(&self) -> &str {
        self.module.rsplit('.').next().unwrap_or_default()
    }
}

impl<'a> Record<'a> {
    /// The order of a schema's fields, which gives each its index.
    pub(crate) fn fields_by_name(&self) -> Vec<&Field<'a>> {
        let mut fields: Vec<_> = self.fields.iter().collect();
        fields.sort_by_key(|field| field.name);
        fields
    }
}

impl Field<'_> {
    /// The Rust module and the name of the record that this field holds, if it holds one.
    pub(crate) fn record(&self) -> Option<(String, &str)> {
        self.item.rsplit_once('.').map(|(module, name)| (format!("crate::{}", module.replace('.', "::")), name))
    }
}

pub(crate) fn parse(text: &str) -> Result<Vec<Package<'_>>> {
    let mut packages: Vec<Package<'_>> = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["package", module, openapi_prefix, api_version] => {
                packages.push(Package { module, openapi_prefix, api_version, records: Vec::new() });
            }
            ["record", name, ref facts @ ..] => {
                let record = Record { name, facts: Facts(facts.to_vec()), fields: Vec::new() };
                packages.last_mut().context("a record outside any package")?.records.push(record);
            }
            [numbers, name, spelled, ref facts @ ..] => {
                let record = packages.last_mut().and_then(|package| package.records.last_mut());
                record.context("a field outside any record")?.fields.push(field(numbers, name, spelled, facts)?);
            }
            _ => bail!("cannot read the line {line:?}"),
        }
    }
    Ok(packages)
}

fn field<'a>(numbers: &str, name: &'a str, spelled: &'a str, facts: &[&'a str]) -> Result<Field<'a>> {
    let pointee = spelled.trim_start_matches('*');
    let (container, item) = match (pointee.strip_prefix("[]"), pointee.strip_prefix("map:")) {
        (Some(item), _) => (Container::List, item),
        (_, Some(item)) => (Container::Map, item),
        _ => (Container::None, pointee),
    };
    let numbers = numbers.split('.').filter(|number| *number != "-").map(str::parse).collect::<Result<_, _>>()?;
    Ok(Field { numbers, name, is_pointer: spelled.starts_with('*'), container, item, facts: Facts(facts.to_vec()) })
}
