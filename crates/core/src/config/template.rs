//! Templates: text with `${name.field}` and `${name.field|escape}` in it.

use super::Item;
use super::quotes::Quotes;
use crate::{Error, Part, Result, Value, os};

impl Item<'_> {
    /// The template that this setting holds.
    pub(super) fn template(&self) -> Result<Value> {
        if self.is_table() {
            let error = self.expected("text in quotes");
            return Err(error.hint("for a template in a file, write template_file = \"PATH\""));
        }
        self.parse_template(self.str()?, &|_, cause| self.error(cause))
    }

    /// The template in the file that this setting names. It can name any credential, so it is read
    /// as a part of the config.
    pub(super) fn template_file(&self) -> Result<Value> {
        let path = self.path()?;
        let missing = || self.error(format!("{} does not exist", path.display()));
        let text = os::read_config(&path)?.ok_or_else(|| missing().hint("correct the path"))?;
        let text = text.replace("\r\n", "\n");
        // Its content is then in the cache key, as that of a template in the config is.
        self.found.borrow_mut().values.push(Value::file(&path));
        self.parse_template(&text, &|offset, cause| {
            let line = text[..offset].matches('\n').count() + 1;
            Error::config(format!("{}:{line}: {cause}", path.display()))
        })
    }

    /// `error_at` makes an error that points at an offset in `text`.
    fn parse_template(
        &self,
        text: &str,
        error_at: &dyn Fn(usize, String) -> Error,
    ) -> Result<Value> {
        let (mut parts, mut rest, mut quotes) = (Vec::new(), text, Quotes::default());
        while let Some((before, after)) = rest.split_once('$') {
            parts.push(Value::Text(before.into()));
            quotes.read(before);
            if let Some(after) = after.strip_prefix('$') {
                parts.push(Value::Text("$".into()));
                quotes.read("$");
                rest = after;
                continue;
            }
            let error = |cause: String| error_at(text.len() - after.len(), cause);
            let malformed = |cause: &str| {
                error(cause.into())
                    .hint("write ${name.field} for a field, and $$ for a dollar sign")
            };
            let after =
                after.strip_prefix('{').ok_or_else(|| malformed("the template has a lone `$`"))?;
            let (reference, after) = after
                .split_once('}')
                .ok_or_else(|| malformed("the template has `${` with no `}`"))?;
            let (reference, escape) = match reference.rsplit_once('|') {
                Some((start, name)) if ESCAPES.contains(&name.trim()) => (
                    start.trim_end(),
                    Some(
                        quotes
                            .escape(name.trim())
                            .map_err(|(cause, hint)| error(cause.into()).hint(hint))?,
                    ),
                ),
                // A field's name may have this character.
                _ => (reference, None),
            };
            // Names and fields may both hold dots: the first split that names a credential wins.
            let splits = || {
                reference.match_indices('.').map(|(at, _)| (&reference[..at], &reference[at + 1..]))
            };
            let split =
                splits().find(|(name, _)| self.catalog.has(name)).or_else(|| splits().next());
            let (name, field) = split.ok_or_else(|| malformed("the template names no field"))?;
            let part = match escape {
                Some(escape) => Part::Escaped(field.to_owned(), escape),
                None => Part::Field(field.to_owned()),
            };
            parts.push(Value::Credential { definition: self.catalog.build(name, &error)?, part });
            // The field is some word, so a `#` after it starts no comment.
            quotes.read("_");
            rest = after;
        }
        parts.push(Value::Text(rest.into()));
        Ok(Value::Template(parts))
    }
}

const ESCAPES: [&str; 3] = ["json", "sh", "url"];
