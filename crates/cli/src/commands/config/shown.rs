//! What may be shown of a setting. Its declared [`Shape`] decides, and never its name. Whatever is
//! not declared, or does not fit its shape, is hidden.

use freshcred_core::config::{Catalog, Item, Key, POLICY_KEYS, Shape, Table, VALUE_KEYS};
use freshcred_core::text::BASE64_PEM_START;
use freshcred_sources::REGISTRY;
use serde_json::Value;

const HIDDEN: &str = "<hidden>";

/// Every shape that one setting may have. If one of them could hold a secret, that one counts.
#[derive(Default)]
pub(super) struct Shapes(Vec<Shape>);

impl Shapes {
    pub(super) fn of(shape: Shape) -> Self {
        let mut shapes = Self::default();
        shapes.add(shape);
        shapes
    }

    /// A list has the shape of its elements here.
    fn add(&mut self, shape: Shape) {
        match shape {
            Shape::Either(shapes) => shapes.iter().for_each(|one| self.add(*one)),
            Shape::List(each) => self.add(*each),
            other => self.0.push(other),
        }
    }

    /// The shapes of one key in `table`, which has these shapes.
    pub(super) fn at(&self, table: &Table, key: &str) -> Self {
        let declared = |groups: &[&[Key]]| {
            groups.iter().copied().flatten().find(|own| own.name == key).map(|own| own.shape)
        };
        let mut inner = Self::default();
        for shape in &self.0 {
            let found = match *shape {
                Shape::Table(groups) => declared(groups),
                Shape::Map(each) => Some(*each),
                Shape::Open(keys, others) => declared(&[keys]).or(Some(*others)),
                Shape::Value | Shape::NameOrValue => declared(&[VALUE_KEYS]),
                Shape::ValueWith(extra) => declared(&[VALUE_KEYS, extra]),
                Shape::Values => Some(Shape::Value),
                Shape::Any => Some(Shape::Any),
                Shape::Credential if key == "source" => Some(Shape::Text),
                Shape::Credential => declared(&[POLICY_KEYS, REGISTRY.consumer_keys])
                    .or(declared(source_keys(table))),
                _ => None,
            };
            if let Some(found) = found {
                inner.add(found);
            }
        }
        inner
    }

    /// The setting's value on one line.
    pub(super) fn show(&self, catalog: &Catalog, item: &Item) -> String {
        if let Ok(table) = item.table() {
            let member = |inner: Item| {
                format!("{} = {}", key(inner.key), self.at(&table, inner.key).show(catalog, &inner))
            };
            return format!("{{{}}}", Vec::from_iter(table.items().map(member)).join(", "));
        }
        if !item.is_list() {
            return self.scalar(catalog, item).unwrap_or_else(|| HIDDEN.to_owned());
        }
        let is_command = self.0.iter().any(|shape| matches!(shape, Shape::Words));
        let mut elements = Vec::new();
        for (index, element) in item.list().iter().enumerate() {
            elements.push(match element.as_str() {
                // Otherwise it may be a whole command line, or set a variable.
                Some(program) if is_command && index == 0 && !program.contains([' ', '=']) => {
                    quoted(program)
                }
                _ => self.show(catalog, element),
            });
        }
        format!("[{}]", elements.join(", "))
    }

    /// `None` if it is hidden.
    fn scalar(&self, catalog: &Catalog, item: &Item) -> Option<String> {
        let (mut is_public, mut may_be_secret) = (false, false);
        for shape in &self.0 {
            match *shape {
                Shape::OneOf(choices) => {
                    if let Ok(choice) = item.one_of(choices) {
                        return Some(quoted(choice));
                    }
                }
                Shape::Text | Shape::Texts | Shape::Pattern(_) => is_public = true,
                Shape::Flag => is_public |= item.flag().is_ok(),
                Shape::Number => is_public |= item.integer::<i64>().is_ok(),
                Shape::Duration => is_public |= item.duration().is_ok(),
                Shape::NameOrValue => {
                    is_public |= item.as_str().is_some_and(|own| catalog.has(own))
                }
                Shape::Value
                | Shape::ValueWith(_)
                | Shape::Values
                | Shape::Template
                | Shape::Words
                | Shape::Any => may_be_secret = true,
                Shape::Table(_)
                | Shape::Map(_)
                | Shape::Open(..)
                | Shape::Credential
                | Shape::List(_)
                | Shape::Either(_) => {}
            }
        }
        if may_be_secret || !is_public {
            return None;
        }
        if let Some(text) = item.as_str() {
            Some(quoted(text))
        } else if let Ok(octal) = item.mode() {
            Some(format!("0o{octal:o}"))
        } else if let Ok(flag) = item.flag() {
            Some(flag.to_string())
        } else {
            item.integer::<i64>().ok().map(|number| number.to_string())
        }
    }
}

fn source_keys(credential: &Table) -> &'static [&'static [Key]] {
    let source = credential.get("source").and_then(|item| item.as_str());
    let kind = REGISTRY.sources.iter().find(|kind| Some(kind.name()) == source);
    kind.map_or(&[], |kind| kind.keys())
}

/// A key as TOML writes it.
pub(super) fn key(name: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if !name.is_empty() && name.chars().all(is_bare) { name.to_owned() } else { quoted(name) }
}

/// Text in quotes, without the parts of a URL that could be secret: its user, query and fragment.
///
/// No URL parser is used. It would pass over a proxy with no scheme, and a password with a `/`.
fn quoted(text: &str) -> String {
    // A key may have been pasted where its path belongs.
    if text.contains('\n') || text.contains("-----BEGIN") || text.contains(BASE64_PEM_START) {
        return HIDDEN.to_owned();
    }
    let scheme_end = text.find("://").filter(|end| !text[..*end].contains([':', '@', '?']));
    let (scheme, rest) = text.split_at(scheme_end.map_or(0, |end| end + "://".len()));
    let (rest, query) = match rest.split_once(['?', '#']) {
        // Either the password has a `?` or the query has an `@`.
        Some((_, query)) if query.contains('@') => (HIDDEN, String::new()),
        Some((before, _)) => (before, format!("?{HIDDEN}")),
        None => (rest, String::new()),
    };
    let shown = match rest.rsplit_once('@') {
        Some((_, host)) => format!("{scheme}{HIDDEN}@{host}{query}"),
        None => format!("{scheme}{rest}{query}"),
    };
    Value::from(shown).to_string()
}
