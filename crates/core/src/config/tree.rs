//! Copies and merges parsed TOML. Each part keeps its position, and so its file and line.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Mutex;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{VALUE_FORMS, VALUE_KEYS};
use crate::{Result, mutex};

/// Gives the new text for a key or a string, given the old one and its position. It is called
/// with no text for each other value, so that it can limit the size of the copy.
type Rewrite<'r> = dyn FnMut(&str, usize) -> Result<String> + 'r;

/// A copy that borrows nothing, with its positions moved by `offset` and its text rewritten.
pub(super) fn copy(
    value: &Spanned<DeValue>,
    offset: usize,
    rewrite: &mut Rewrite,
) -> Result<Spanned<DeValue<'static>>> {
    let moved = |span: Range<usize>| span.start + offset..span.end + offset;
    let span = moved(value.span());
    if !value.get_ref().is_str() {
        rewrite("", span.start)?;
    }
    let copied = match value.get_ref() {
        DeValue::String(text) => DeValue::String(rewrite(text, span.start)?.into()),
        DeValue::Integer(number) => static_number(number.to_string()),
        DeValue::Float(number) => static_number(number.to_string()),
        DeValue::Boolean(flag) => DeValue::Boolean(*flag),
        DeValue::Datetime(time) => DeValue::Datetime(*time),
        DeValue::Array(elements) => DeValue::Array(
            elements.iter().map(|one| copy(one, offset, rewrite)).collect::<Result<_>>()?,
        ),
        DeValue::Table(entries) => {
            let mut table = DeTable::default();
            for (key, value) in entries {
                let span = moved(key.span());
                let key = Spanned::new(span.clone(), rewrite(key.get_ref(), span.start)?.into());
                table.insert(key, copy(value, offset, rewrite)?);
            }
            DeValue::Table(table)
        }
    };
    Ok(Spanned::new(span, copied))
}

/// The parser's number type can only borrow its text, so the text of each distinct number is
/// leaked, once.
fn static_number(text: String) -> DeValue<'static> {
    static KEPT: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut kept = mutex::lock(&KEPT);
    let text = kept.get(&*text).copied().unwrap_or_else(|| text.leak());
    kept.insert(text);
    DeValue::parse(text).map_or(DeValue::String(text.into()), Spanned::into_inner)
}

/// Merges one file's top-level table into another's. The settings in `over` win.
pub(super) fn merge_config<'d>(base: &mut DeTable<'d>, over: DeTable<'d>) {
    merge_entries(base, over, |section, base, over| {
        let is_credential = section == "credential";
        merge_entries(base, over, |_, base, over| merge_named(is_credential, base, over));
    });
}

/// Merges a table such as `[credential.NAME]` into another of that name. A credential that changes
/// its source is replaced whole.
pub(super) fn merge_named<'d>(is_credential: bool, base: &mut DeTable<'d>, over: DeTable<'d>) {
    let source = |table: &DeTable| table.get("source")?.get_ref().as_str().map(str::to_owned);
    if is_credential && source(base).zip(source(&over)).is_some_and(|(old, new)| old != new) {
        *base = over;
    } else {
        merge_entries(base, over, |_, base, over| merge_setting(base, over));
    }
}

/// A value that changes its form, as from `env` to `file`, is replaced whole: it can have only one.
fn merge_setting<'d>(base: &mut DeTable<'d>, over: DeTable<'d>) {
    if form_of_value(base).zip(form_of_value(&over)).is_some_and(|(old, new)| old != new) {
        *base = over;
    } else {
        merge_entries(base, over, |_, base, over| merge_setting(base, over));
    }
}

/// Which of the [`VALUE_FORMS`] a table has, or `None` if it is not a value. All keys are checked,
/// since a table that is not a value may have a key such as `env` too.
fn form_of_value(table: &DeTable) -> Option<&'static str> {
    const BESIDE_A_VALUE: [&str; 4] = ["as_file", "mode", "owner", "group"];
    let fits = |name: &str| {
        VALUE_KEYS.iter().any(|key| key.name == name) || BESIDE_A_VALUE.contains(&name)
    };
    let has = |form: &&str| match table.get(*form).map(Spanned::get_ref) {
        Some(DeValue::Array(_)) => *form == "command",
        other => other.is_some_and(DeValue::is_str),
    };
    if table.keys().all(|key| fits(key.get_ref())) {
        VALUE_FORMS.into_iter().find(has)
    } else {
        None
    }
}

/// Where both have a table under a key, `merge_tables` joins those. Anything else is replaced.
fn merge_entries<'d>(
    base: &mut DeTable<'d>,
    over: DeTable<'d>,
    merge_tables: impl Fn(&str, &mut DeTable<'d>, DeTable<'d>),
) {
    for (key, value) in over {
        let span = value.span();
        match (base.get_mut(key.get_ref().as_ref()).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(old)), DeValue::Table(new)) => {
                merge_tables(key.get_ref(), old, new)
            }
            (_, new) => {
                // The old key goes too, since it has the old position.
                base.remove(key.get_ref().as_ref());
                base.insert(key, Spanned::new(span, new));
            }
        }
    }
}
